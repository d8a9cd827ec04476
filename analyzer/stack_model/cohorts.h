// Sums blocks by their stack and by the moments between which they were allocated and freed. From such cohorts follow
// what was live at a moment, what was allocated between two, and how much of that stayed.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "analyzer/replay/block_table.h"
#include "analyzer/replay/consumer.h"
#include "analyzer/stack_model/moment_grid.h"
#include "analyzer/stack_model/pruning.h"

namespace tinyprof::analyzer {

struct Cohort {
  uint32_t row = 0;            // One of those that have its Pruning::Form.
  MomentGrid::Index born = 0;  // The first moment after the allocation,
  MomentGrid::Index died = 0;  // and after the free. MomentGrid::size() if there is none.
  Amount amount;
};

// When it has too many cohorts, it shortens stacks and lengthens the grid's steps. Either merges some, and loses no
// block: each sum that can still be asked for stays exact.
class CohortTable {
 public:
  // `node_limit` is for the Pruning, to begin with.
  CohortTable(MomentGrid& grid, const Pruning& pruning, size_t node_limit, size_t max_cohorts);

  void add(Cohort cohort);
  // Lowers the two limits, and keeps to them as far as can be. In between, there may be a few times as many cohorts.
  void fit(size_t node_limit, size_t max_cohorts);

  [[nodiscard]] const MomentGrid& grid() const { return grid_; }
  [[nodiscard]] size_t node_limit() const { return node_limit_; }
  [[nodiscard]] size_t size() const { return sums_.size(); }
  // By row and then by time.
  [[nodiscard]] std::vector<Cohort> sorted() const;

 private:
  void insert(const Cohort& cohort);
  void shrink_to(size_t max_cohorts);
  void merge_rows();
  void merge_cohorts();

  MomentGrid& grid_;
  const Pruning& pruning_;
  size_t node_limit_;
  size_t max_cohorts_;
  bool prunes_next_ = false;
  std::vector<uint32_t> first_alike_;  // By row.
  absl::flat_hash_map<std::tuple<uint32_t, MomentGrid::Index, MomentGrid::Index>, Amount> sums_;
};

// For one replay, after that which gave the rows and the grid's curve.
class CohortCounter final : public Consumer {
 public:
  CohortCounter(CohortTable& table, const RowsOfLedger& rows, uint32_t curve)
      : table_(table), rows_(rows), cuts_(table.grid().cuts_of(curve)) {}

  [[nodiscard]] Interests interests() const override {
    return {.heap = true, .thread_names = rows_.split == Split::by_stack_and_thread_name};
  }
  void heap_changed(const BlockChange& change) override;
  void end(const ReplayResult& ledger) override;

 private:
  void add(Cohort cohort, MomentGrid::Index died);

  CohortTable& table_;
  const RowsOfLedger& rows_;
  MomentGrid::Cuts cuts_;
  size_t cuts_passed_ = 0;
  BlockTable<Cohort> live_;
};

}  // namespace tinyprof::analyzer
