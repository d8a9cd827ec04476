#include "analyzer/stack_model/cohorts.h"

#include <algorithm>
#include <numeric>

namespace tinyprof::analyzer {

CohortTable::CohortTable(MomentGrid& grid, const Pruning& pruning, size_t node_limit, size_t max_cohorts)
    : grid_(grid),
      pruning_(pruning),
      node_limit_(std::min(node_limit, pruning.table().tree().nodes().size())),
      max_cohorts_(max_cohorts),
      first_alike_(pruning.table().rows().size()) {
  std::iota(first_alike_.begin(), first_alike_.end(), 0);
  merge_rows();
}

void CohortTable::insert(const Cohort& cohort) {
  sums_[{first_alike_[cohort.row], grid_.kept_from(cohort.born), grid_.kept_from(cohort.died)}] += cohort.amount;
}

void CohortTable::add(Cohort cohort) {
  insert(cohort);
  if (sums_.size() <= 4 * max_cohorts_) return;
  shrink_to(2 * max_cohorts_);
  max_cohorts_ = std::max(max_cohorts_, sums_.size() / 2);  // In case it could not.
}

void CohortTable::fit(size_t node_limit, size_t max_cohorts) {
  if (node_limit < node_limit_) {
    node_limit_ = node_limit;
    merge_rows();
    merge_cohorts();
  }
  shrink_to(max_cohorts_ = max_cohorts);
}

// Small stacks go first, and then steps that are finer than a chart shows. After that, time and stacks take turns.
void CohortTable::shrink_to(size_t max_cohorts) {
  constexpr size_t cohorts_for_each_node = 16;
  constexpr size_t fine_moments = 768;
  while (sums_.size() > max_cohorts) {
    const bool prunes =
        node_limit_ > max_cohorts / cohorts_for_each_node ||
        (node_limit_ > 0 && grid_.kept().size() < fine_moments && std::exchange(prunes_next_, !prunes_next_));
    if (prunes || !grid_.coarsen()) {
      if (node_limit_ == 0) return;
      node_limit_ /= 2;
      merge_rows();
    }
    merge_cohorts();
  }
}

void CohortTable::merge_rows() {
  absl::flat_hash_map<Pruning::Form, uint32_t> firsts;
  for (uint32_t row = 0; row < first_alike_.size(); ++row) {
    uint32_t& first = first_alike_[row];
    first =
        first == row ? firsts.try_emplace(pruning_.form_of(row, node_limit_), row).first->second : first_alike_[first];
  }
}

void CohortTable::merge_cohorts() {
  const auto earlier = std::exchange(sums_, {});
  sums_.reserve(earlier.size());
  for (const auto& [key, amount] : earlier) insert({get<0>(key), get<1>(key), get<2>(key), amount});
}

std::vector<Cohort> CohortTable::sorted() const {
  std::vector<Cohort> cohorts;
  cohorts.reserve(sums_.size());
  for (const auto& [key, amount] : sums_) cohorts.push_back({get<0>(key), get<1>(key), get<2>(key), amount});
  std::ranges::sort(cohorts, {}, [](const Cohort& cohort) { return std::tuple(cohort.row, cohort.born, cohort.died); });
  return cohorts;
}

void CohortCounter::add(Cohort cohort, MomentGrid::Index died) {
  cohort.died = std::max(cohort.born, std::min(died, cuts_.gone));
  table_.add(cohort);
}

// As for the costs of a window, a resize frees one block and allocates another.
void CohortCounter::heap_changed(const BlockChange& change) {
  while (cuts_passed_ < cuts_.seqs.size() && cuts_.seqs[cuts_passed_] < change.event.seq) ++cuts_passed_;
  if (cuts_passed_ == cuts_.seqs.size()) return;
  const auto moment = static_cast<MomentGrid::Index>(cuts_.first + cuts_passed_);
  if (const Cohort* block = change.before != nullptr ? live_.find(change.old_key) : nullptr) {
    add(*block, moment);
    live_.erase(change.old_key);
  }

  const Block* block = change.after;
  const uint64_t sample_bytes = ledger_->sample_bytes();
  if (block == nullptr || !block->in_window || (change.key == 0 && sample_bytes != 0)) return;
  const auto row =
      rows_.by_stack_and_thread.find(std::pair(block->stack, row_thread(rows_.split, ledger_->threads, block->thread)));
  if (row == rows_.by_stack_and_thread.end()) return;
  Cohort cohort{row->second, moment, moment, ledger::weigh(change.key, block->len, sample_bytes)};
  if (block->len == 0 && change.before != nullptr && sample_bytes == 0) cohort.amount = {};
  if (change.key == 0) return table_.add(cohort);
  live_.insert(change.key, cohort);
}

void CohortCounter::end(const ReplayResult& /*ledger*/) {
  live_.for_each([&](uint64_t, const Cohort& cohort) { add(cohort, table_.grid().size()); });
}

}  // namespace tinyprof::analyzer
