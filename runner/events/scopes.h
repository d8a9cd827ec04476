// The scopes of tinyprof.h: one tree for the image, and a place in it for each thread.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>

#include "runner/events/event_stream.h"
#include "runner/events/threads.h"

namespace tinyprof::runner {

class Scopes {
 public:
  explicit Scopes(EventStream& events);

  void enter(Thread& thread, std::string label);
  void exit(Thread& thread);
  // Whether a scope was folded into its parent, because there were too many or its path was too long.
  [[nodiscard]] bool overflowed() const { return overflowed_; }

 private:
  struct Scope {
    uint32_t parent;
    ledger::Detail names;
  };

  std::deque<Scope> scopes_;  // By id. 0 is the root.
  std::map<std::pair<uint32_t, std::string>, uint32_t> ids_;
  bool overflowed_ = false;
  EventStream& events_;
};

}  // namespace tinyprof::runner
