#include "analyzer/replay/operation_ids.h"

#include <fmt/core.h>

#include "shared/base/error.h"

namespace tinyprof::analyzer {

// More operations than a century of allocating would make.
constexpr uint64_t id_limit = uint64_t{1} << 62;

bool OperationIdSet::add_far(uint64_t id) {
  if (id >= id_limit) {
    throw Error("NonContiguousCausalOperations",
                fmt::format("operation id {} is beyond what any recorder can count up to", id));
  }
  if (id < unchecked_below_) return true;
  if (id < run_start_) return add_range(id, id + 1);
  if (id < run_end_) return false;
  retire_run();
  run_start_ = id;
  run_end_ = id + 1;
  return true;
}

bool OperationIdSet::add_range(uint64_t start, uint64_t end) {
  auto next = ranges_.upper_bound(start);
  const auto previous = next == ranges_.begin() ? ranges_.end() : std::prev(next);
  if (previous != ranges_.end() && previous->second > start) return false;
  if (next != ranges_.end() && next->first == end) {
    end = next->second;
    next = ranges_.erase(next);
  }
  if (previous != ranges_.end() && previous->second == start) {
    previous->second = end;
  } else {
    ranges_.emplace_hint(next, start, end);
  }
  return true;
}

void OperationIdSet::retire_run() {
  if (run_start_ != run_end_) add_range(run_start_, run_end_);
  for (; ahead_ != 0; ahead_ &= ahead_ - 1) {
    const uint64_t id = run_end_ + std::countr_zero(ahead_);
    add_range(id, id + 1);
  }
  run_start_ = run_end_;
}

void OperationIdSet::check_group(uint64_t id, uint64_t parent) const {
  if (id != last_id_) {
    throw Error("NonContiguousCausalOperationGroup",
                fmt::format("operation {} appears again after operation {} came between", id, last_id_));
  }
  if (parent != last_parent_) {
    throw Error("CausalOperationParentConflict",
                fmt::format("operation {} names both {} and {} as its parent", id, last_parent_, parent));
  }
}

std::optional<uint64_t> OperationIdSet::first_gap() {
  retire_run();
  if (ranges_.size() < 2) return std::nullopt;
  return ranges_.begin()->second;
}

}  // namespace tinyprof::analyzer
