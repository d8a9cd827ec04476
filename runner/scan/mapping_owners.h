// Follows who mapped each range of an image. The allocator's own pages are no roots: they are full of old pointers, in
// blocks that have been freed and in its bookkeeping.
#pragma once

#include <cstdint>
#include <vector>

#include "runner/events/stack_tree.h"
#include "runner/scan/sorted_blocks.h"
#include "shared/base/range_map.h"

namespace tinyprof::runner {

class MappingOwners {
 public:
  // An allocator that maps pages before `settled_ns` may be serving a call that was under way when the hooks came.
  MappingOwners(const CodeMap& code, const StackTree& stacks, uint64_t settled_ns)
      : code_(code), stacks_(stacks), settled_ns_(settled_ns) {}

  void add_page_operation(const Record& record, const ledger::Event& event, const StackPath& path);

  // What a heap call or an allocator's library mapped, and any other mapping that holds a block.
  [[nodiscard]] std::vector<Span> allocators_pages(const SortedBlocks& blocks) const;
  // The rest of what the ledger saw mapped.
  [[nodiscard]] std::vector<Span> programs_pages() const;

 private:
  enum class Owner : uint8_t { program, allocator, unsettled_allocator };

  [[nodiscard]] bool is_allocators_own_call(const StackPath& path, bool replaces_its_pages) const;

  const CodeMap& code_;
  const StackTree& stacks_;
  uint64_t settled_ns_;
  RangeMap<Owner> owners_;
};

}  // namespace tinyprof::runner
