// The lost blocks of one scan, looked up among the blocks that are live at its note.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzer/definitions/stacks.h"
#include "shared/ledger/model/scan_notes.h"

namespace tinyprof::analyzer {

struct Block;
template <class Value>
class BlockTable;

struct LostHeap {
  // The blocks of one group that one stack allocated on one thread, in the window.
  struct Part {
    uint32_t group = 0;
    StackIndex stack = 0;
    uint32_t thread = 0;  // An index into ReplayResult::threads.
    uint64_t bytes = 0;
    uint64_t blocks = 0;
  };

  // These two are as in the notes, whatever the window, except that each stack is a StackIndex.
  std::vector<ledger::LostBlocks::Ancestry> ancestries;
  std::vector<ledger::LostBlocks::Group> groups;
  std::vector<Part> parts;

  // Throws the Error InvalidNote if a listed block is not live.
  static LostHeap of(ledger::LostBlocks listed, const Stacks& stacks, BlockTable<Block>& live);

  // Whether its blocks are heads: no other lost block leads to them.
  [[nodiscard]] bool is_direct(const Part& part) const { return groups[part.group].head == part.group; }
  [[nodiscard]] StackIndex head_stack(const Part& part) const {
    return is_direct(part) ? part.stack : groups[groups[part.group].head].stack;
  }
};

}  // namespace tinyprof::analyzer
