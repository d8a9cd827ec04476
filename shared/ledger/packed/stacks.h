// The frame tree and the stacks in columns. A chunk holds the nodes that its stacks are the first to need.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <vector>

#include "shared/ledger/model/stack.h"
#include "shared/ledger/packed/chunk.h"

namespace tinyprof::ledger::packed {

class StackEncoder {
 public:
  // For each node of the tree in turn, from 1.
  void put_node(ColumnWriters& columns, const FrameNode& node);
  void put_stack(ColumnWriters& columns, const Stack& stack);

 private:
  uint64_t next_node_ = 1;
  absl::flat_hash_map<uint64_t, uint32_t> address_numbers_;  // From 1, in order of appearance.
  Stack last_;
};

class StackDecoder {
 public:
  // Those that the chunk adds to the tree. They are valid until the next call.
  std::span<const FrameNode> take_nodes(ColumnReaders& columns);
  Stack take_stack(ColumnReaders& columns);

 private:
  std::vector<FrameNode> new_nodes_;
  std::vector<uint16_t> depths_{0};  // Of each node; anything past max_frames counts as one past it.
  std::vector<uint64_t> addresses_{0};
  Stack last_;
};

}  // namespace tinyprof::ledger::packed
