// Follows who mapped each range of an image. The allocator's own pages are no roots: they are full of old pointers, in
// blocks that have been freed and in its bookkeeping.
#pragma once

#include <cstdint>
#include <vector>

#include "runner/events/stack_tree.h"
#include "runner/scan/built_in_allocators.h"
#include "runner/scan/sorted_blocks.h"
#include "shared/base/range_map.h"

namespace tinyprof::runner {

class MappingOwners {
 public:
  // `start_ns` is the time of the image's first event.
  MappingOwners(const ledger::ProcessNote& process, uint64_t start_ns, const CodeMap& code, const StackTree& stacks,
                BuiltInAllocators& built_in);

  void add_page_operation(const Record& record, const ledger::Event& event, const StackPath& path);

  struct Pages {
    // Only of the allocators whose every block is recorded. Any other may have more entry points than the hooked ones.
    std::vector<Span> allocators;
    std::vector<Span> glibcs;  // These two are parts of that.
    std::vector<Span> jemallocs;
    std::vector<Span> programs;  // What was mapped for any other purpose since the image began, or may have been.
  };
  [[nodiscard]] Pages pages(const SortedBlocks& blocks) const;

 private:
  enum class Owner : uint8_t {
    program,
    allocator,
    allocator_if_it_holds_blocks,
    allocator_if_its_symbols_say,
    early_allocator,  // Just after an attach, when calls that began before the hooks came may still be under way.
  };

  struct Mapping {
    Owner owner;
    uint32_t node;  // Of the call that made it.
    bool by_brk;
  };

  [[nodiscard]] bool is_allocator_library(const CodeMap::Place& place) const;
  [[nodiscard]] CodeMap::Place caller_of(const Mapping& mapping) const;
  [[nodiscard]] bool passes_page_mapper(uint32_t node) const;
  [[nodiscard]] Owner owner_inside_heap_call(const StackPath& path) const;
  [[nodiscard]] Owner owner_outside_heap_call(const StackPath& path, uint64_t address) const;

  const CodeMap& code_;
  const StackTree& stacks_;
  BuiltInAllocators& built_in_;
  uint64_t settled_ns_;
  RangeMap<Mapping> owners_;
};

}  // namespace tinyprof::runner
