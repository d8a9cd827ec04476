// RSS at one moment, in parts that add up to it. See docs/resident.md.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/costs/accumulator.h"
#include "shared/ledger/model/resident_notes.h"

namespace tinyprof::analyzer {

enum class Part : uint8_t {
  heap_live,
  heap_overhead,
  heap_free,
  heap_beside_blocks,
  heap_unsplit,
  mappings,
  files,
  written_files,
  static_data,
  stacks,
  inherited,
  copied,
  touched_since,
  profiler,
  unexplained,
};

struct PartInfo {
  Part part;
  std::string_view key;
  std::string_view label;
};

inline constexpr auto all_parts = std::to_array<PartInfo>({
    {Part::heap_live, "heap_live", "live heap"},
    {Part::heap_overhead, "heap_overhead", "headers and rounding of live blocks"},
    {Part::heap_free, "heap_free", "free heap that the allocator keeps"},
    {Part::heap_beside_blocks, "heap_rounding_or_free", "rounding or free heap, in the pages of live blocks"},
    {Part::heap_unsplit, "heap_unsplit", "heap, live or free"},
    {Part::mappings, "mappings", "the program's own mappings"},
    {Part::files, "files", "mapped files and code"},
    {Part::written_files, "written_files", "private copies of file pages that were written to"},
    {Part::static_data, "static_data", "static data"},
    {Part::stacks, "stacks", "stacks"},
    {Part::inherited, "inherited", "memory from before the fork or the attach"},
    {Part::copied, "copied", "pages copied on write since the fork"},
    {Part::touched_since, "touched_since", "memory first touched since the fork or the attach"},
    {Part::profiler, "profiler", "the profiler's own"},
    {Part::unexplained, "unexplained", "unexplained"},
});

constexpr const PartInfo& info(Part part) { return all_parts[static_cast<size_t>(part)]; }

// What anonymous memory is for, as far as that is known without a stack.
enum class AnonymousKind : uint8_t { anonymous, heap, stack, thread_stack, bss, loader };
constexpr auto names_of(AnonymousKind) {
  return name_list("anonymous", "heap", "stack", "thread_stack", "bss", "loader");
}

// One part of RSS, with the stacks and mappings that it is attributed to.
struct Share {
  // Bytes of a file, or that no call accounts for.
  struct Mapped {
    std::string_view kind;  // The name of a MappingKind or of an AnonymousKind.
    std::string path;
    uint64_t bytes = 0;
    StackIndex stack = 0;  // For a file that the program mapped itself: that call's.
  };

  uint64_t bytes = 0;
  std::vector<Charge> stacks;  // A stack may come more than once.
  std::vector<Mapped> mappings;
};

struct FreeHeap {
  uint64_t pinned = 0;      // In pages that also hold a live block.
  uint64_t returnable = 0;  // Whole pages that malloc_trim would give back.
  uint64_t retained = 0;    // Whole pages that it would not.

  FreeHeap& operator+=(const FreeHeap& other) {
    pinned += other.pinned;
    returnable += other.returnable;
    retained += other.retained;
    return *this;
  }
  [[nodiscard]] uint64_t total() const { return pinned + returnable + retained; }
};

// One of glibc's.
struct Arena {
  uint64_t address = 0;  // 0 for the main arena.
  uint64_t live = 0;
  uint64_t overhead = 0;
  FreeHeap free;
};

enum class Allocator : uint8_t { glibc, jemalloc, mimalloc, tcmalloc, pymalloc, other };
constexpr auto names_of(Allocator) {
  return name_list("glibc", "jemalloc", "mimalloc", "tcmalloc", "pymalloc", "other");
}

// The resident pages of one allocator.
struct AllocatorHeap {
  Allocator allocator = Allocator::other;
  uint64_t live = 0;
  uint64_t overhead = 0;
  FreeHeap free;  // If the rounding is not known, `pinned` includes it.

  [[nodiscard]] uint64_t total() const { return live + overhead + free.total(); }
};

// When and why a snapshot was taken.
struct SnapshotInfo {
  ledger::SnapshotCause cause = {};  // `none` if there is no snapshot, and only a sample of the kernel's counters.
  std::string mark;
  uint64_t time_ns = 0;
  uint64_t seq = 0;
  bool waited = false;  // A thread of the program waited while it was taken.
  ledger::SampleNote sample;
  // The time by which --at finds it. Snapshots may have the same `time_ns`, and this differs for each.
  uint64_t unique_time_ns = 0;
  bool found_by_name = false;  // --at exit, or --at with its mark, finds this one and no other.

  [[nodiscard]] bool is_end() const {
    return cause == ledger::SnapshotCause::exit || cause == ledger::SnapshotCause::exec ||
           cause == ledger::SnapshotCause::detach;
  }
};

// Resident bytes, by the stack that asked for them. A stack may come more than once.
struct ResidentCharges {
  std::vector<Charge> blocks;    // The live heap. Where blocks are labelled, `stack` is the label in both, and not 0.
  std::vector<Charge> mappings;  // The program's own, anonymous or of files, and its threads' stacks.
};

struct Breakdown {
  SnapshotInfo snapshot;
  uint64_t high_water = 0;  // The kernel's, over the whole image.
  uint64_t peak_rss = 0;    // The image's, as ledger::peak_rss gives it.
  uint64_t rss = 0;
  std::array<Share, all_parts.size()> parts;  // The stacks of `heap_free` are those that pin it.
  std::optional<FreeHeap> free;               // None unless every block is known, and its rounding.
  uint64_t retained_by_caches = 0;   // The part of `retained` in pages with a chunk in a cache of glibc's, if known.
  std::vector<Arena> arenas;         // The most resident first.
  std::vector<AllocatorHeap> heaps;  // The same. None unless every block is known.
  bool heap_known = false;           // The ledger has both the heap's blocks and its page operations.
  bool rounding_known = true;        // False if an allocator whose size classes are not known matters.
  bool estimated = false;            // The heap's parts are estimates, as in a sampled run.

  // Allocated, and not resident.
  Share untouched_heap;
  Share untouched_mappings;
  uint64_t reserved = 0;  // Address space that may not be used yet.

  std::optional<ledger::Snapshot::Sharing> sharing;
  std::vector<std::string> missing;  // Sentences on what could not be measured.

  Share& operator[](Part part) { return parts[static_cast<size_t>(part)]; }
  const Share& operator[](Part part) const { return parts[static_cast<size_t>(part)]; }
  [[nodiscard]] uint64_t program_rss() const { return rss - (*this)[Part::profiler].bytes; }
  // What the program has asked of the heap and not freed.
  [[nodiscard]] uint64_t heap() const { return (*this)[Part::heap_live].bytes + untouched_heap.bytes; }
  [[nodiscard]] ResidentCharges resident_by_stack() const;
  // The allocator that has the most free bytes of this kind.
  [[nodiscard]] AllocatorHeap keeper_of(uint64_t FreeHeap::* kind) const {
    const auto most = std::ranges::max_element(heaps, {}, [&](const AllocatorHeap& each) { return each.free.*kind; });
    return most == heaps.end() ? AllocatorHeap{} : *most;
  }
};

inline ResidentCharges Breakdown::resident_by_stack() const {
  ResidentCharges charges{.blocks = (*this)[Part::heap_live].stacks, .mappings = {}};
  std::erase_if(charges.blocks, [](const Charge& charge) { return charge.stack == 0; });
  for (const Part part : {Part::mappings, Part::files, Part::written_files, Part::stacks}) {
    const Share& share = (*this)[part];
    charges.mappings.insert(charges.mappings.end(), share.stacks.begin(), share.stacks.end());
    for (const Share::Mapped& file : share.mappings) {
      if (file.stack != 0) charges.mappings.push_back({.stack = file.stack, .value = file.bytes});
    }
  }
  return charges;
}

}  // namespace tinyprof::analyzer
