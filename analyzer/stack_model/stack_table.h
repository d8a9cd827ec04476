// The stacks of any number of ledgers, merged by the names of their frames, each with its site and all its costs.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "analyzer/attribution/label_tree.h"
#include "analyzer/stack_model/frame_table.h"

namespace tinyprof::analyzer {

// Which row of a StackTable a block of one ledger belongs to.
struct RowsOfLedger {
  Split split = Split::by_stack;
  absl::flat_hash_map<std::pair<StackIndex, uint32_t>, uint32_t> by_stack_and_thread;
};

class StackTable {
 public:
  struct Row {
    uint32_t leaf = 0;  // These two are nodes of tree(). The site is the leaf or one of its callers.
    uint32_t site = 0;
    uint32_t group = 0;  // What else keeps equal stacks apart: a thread's name, or the side of a comparison.
    Costs costs = {};
    uint64_t most_live = 0;  // Only for choosing what to keep: an upper bound of its live bytes.
  };
  struct Addition {
    const ReplayResult& ledger;
    const Profile& profile;
    std::span<const Cost> costs;                     // The profile's others are not read.
    std::function<uint32_t(uint32_t thread)> group;  // For a StackCosts::thread.
    std::span<const uint64_t> most_live = {};        // By stack.
  };

  explicit StackTable(FrameTable& frames) : frames_(frames) {}

  // Throws the Error Overflow.
  RowsOfLedger add(const Addition& addition, SiteFinder& finder);

  // Its labels are the FrameTable's numbers.
  [[nodiscard]] const LabelTree& tree() const { return tree_; }
  [[nodiscard]] const std::deque<Row>& rows() const { return rows_; }

 private:
  FrameTable& frames_;
  LabelTree tree_;
  std::deque<Row> rows_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint32_t>, uint32_t> row_numbers_;
};

}  // namespace tinyprof::analyzer
