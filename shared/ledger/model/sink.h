// What a ledger is made of, in file order. Writers implement it, and readers drive it.
#pragma once

#include <span>

#include "shared/base/digest.h"
#include "shared/ledger/model/call_run.h"
#include "shared/ledger/model/coverage.h"
#include "shared/ledger/model/event.h"
#include "shared/ledger/model/stack.h"

namespace tinyprof::ledger {

class Sink {
 public:
  virtual ~Sink() = default;
  virtual void executable(const Digest& sha256) = 0;
  virtual void coverage(const Coverage& coverage) = 0;
  // `tree` is the same object in every call for one ledger.
  virtual void stack(const Stack& stack, const FrameTree& tree) = 0;
  virtual void events(std::span<const Event> events) = 0;
  // Events in their compact form. Unless a sink has a quicker way, they are expanded and given to events().
  virtual void calls(CallRun run);
};

}  // namespace tinyprof::ledger
