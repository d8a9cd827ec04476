// Follows a ledger's page operations for its checkpoints: the mappings that are left, and each stack's sums.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <vector>

#include "shared/checkpoint/checkpoint.h"
#include "shared/checkpoint/dropped_past.h"

namespace tinyprof::runner {

class PageAccounts {
 public:
  // `site` is the address that made the call.
  void add(const ledger::Event& operation, uint64_t site);
  // Whose an operation is, the allocator's or the program's, is known when its parent comes. That has a lower id.
  [[nodiscard]] bool may_be_parent(const ledger::Event& event) const { return event.operation_id <= highest_parent_; }
  void adopt(const ledger::Event& parent);

  [[nodiscard]] ledger::PageState state() const;
  void add_to(ledger::ForgottenImages& totals) const;
  [[nodiscard]] size_t count() const { return own_.ranges().size() + allocators_.ranges().size(); }

 private:
  struct Operation : ledger::PageOperation {
    uint64_t site = 0;
  };

  void wait(const Operation& operation);
  void apply(const Operation& operation);
  void protect(const Operation& operation);

  absl::flat_hash_map<uint64_t, std::vector<Operation>> waiting_;  // By parent.
  uint64_t highest_parent_ = 0;
  RangeMap<Operation> own_;
  RangeMap<Operation> allocators_;
  RangeMap<Operation> protections_;
  ledger::AllocatorGrowth growth_;
  std::map<uint32_t, ledger::PageState::StackSums> sums_;
};

}  // namespace tinyprof::runner
