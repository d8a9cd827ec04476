// Decides whether an image had a heap that no hook saw. It needs no list of entry points: it asks who mapped the
// resident memory that held no recorded block, and whether that code is an allocator like malloc.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runner/symbolizer/symbolizer.h"

namespace tinyprof::runner {

// An allocator's start-up may take this much, in huge pages.
inline constexpr uint64_t least_unseen_heap_bytes = 4 << 20;

// A stack that mapped anonymous memory, and what became of that.
struct MappingSite {
  enum Cause : uint8_t { hooked_call, constructor, other_call };

  uint32_t module = 0;  // That made the call, numbered as by ImageSymbolizer.
  std::string path;
  bool is_executable = false;
  std::vector<uint64_t> addresses;  // In that module's file, from the innermost frame until the stack leaves it.
  Cause cause = other_call;
  bool is_brk = false;
  bool held_block = false;
  bool has_allocators_mapper = false;  // The code that made the call has also mapped pages for recorded blocks.
  uint64_t resident_with_blocks = 0;
  uint64_t resident_without_blocks = 0;
  double sampled_footprint = 0;  // The most that the blocks which its samples stand for are likely to take.
};

struct UnseenHeaps {
  // A known allocator that is linked into the executable, and has mapped memory.
  std::optional<std::string> embedded_allocator;
  // The largest of any other kind; 0 if there is none.
  uint64_t bytes = 0;
  std::string path;
  bool is_in_executable = false;
};

// The result is filled in on the symbolizer's thread, and is ready once `names` is idle.
std::shared_ptr<const UnseenHeaps> find_unseen_heaps(std::vector<MappingSite> sites, const ledger::ProcessNote& process,
                                                     uint64_t threads, ImageSymbolizer& names);

}  // namespace tinyprof::runner
