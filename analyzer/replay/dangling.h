// The refusal of a ledger in which operations name parents that never come, with the evidence for each.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "analyzer/replay/result.h"
#include "shared/base/error.h"

namespace tinyprof::analyzer {

// The first operation that named a parent which has not come.
struct Orphan {
  ledger::Event event;  // With no `detail`.
  StackIndex stack = 0;
  uint64_t return_address = 0;
  std::string place;
};

class DanglingParents : public Error {
 public:
  struct Evidence {
    ReplayResult ledger;
    std::vector<Orphan> orphans;  // By the missing parent's id.
  };

  DanglingParents(const Error& error, std::shared_ptr<const Evidence> evidence)
      : Error(error), evidence_(std::move(evidence)) {}

  [[nodiscard]] const Evidence& evidence() const { return *evidence_; }

 private:
  std::shared_ptr<const Evidence> evidence_;
};

}  // namespace tinyprof::analyzer
