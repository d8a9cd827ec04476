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
  // `start_ns` is the time of the image's first event.
  MappingOwners(const ledger::ProcessNote& process, uint64_t start_ns, const CodeMap& code, const StackTree& stacks);

  void add_page_operation(const Record& record, const ledger::Event& event, const StackPath& path);

  // Only of the allocators whose every block is recorded. Any other may have more entry points than the hooked ones.
  [[nodiscard]] std::vector<Span> allocators_pages(const SortedBlocks& blocks) const;
  // What was mapped for any other purpose since the image began.
  [[nodiscard]] std::vector<Span> programs_pages() const;

 private:
  enum class Owner : uint8_t {
    program,
    allocator,
    allocator_if_it_holds_blocks,
    early_allocator,  // Just after an attach, when calls that began before the hooks came may still be under way.
  };

  [[nodiscard]] bool is_allocators_code(const CodeMap::Place& place) const;
  [[nodiscard]] Owner owner_inside_heap_call(const StackPath& path) const;
  [[nodiscard]] Owner owner_outside_heap_call(const StackPath& path, uint64_t address) const;

  const CodeMap& code_;
  const StackTree& stacks_;
  bool allocator_is_linked_in_;
  uint64_t settled_ns_;
  RangeMap<Owner> owners_;
};

}  // namespace tinyprof::runner
