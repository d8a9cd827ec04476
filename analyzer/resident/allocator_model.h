// What is known of the allocators' insides: how much room a block takes, and which free blocks glibc holds back.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "analyzer/resident/breakdown.h"
#include "shared/freestanding/span.h"
#include "shared/ledger/model/event.h"
#include "shared/ledger/model/glibc_note.h"

namespace tinyprof::analyzer {

// The one that a shared library is, by its path.
Allocator allocator_in(std::string_view path);

// A chunk of glibc's is a word of size and then the block, in steps of 16 bytes and at least 32.
inline constexpr uint64_t chunk_header = 8;
constexpr uint64_t chunk_size(uint64_t len) { return std::max<uint64_t>(32, (len + chunk_header + 15) & ~15ULL); }

// The size class of a block in gperftools, as it is built by default: with pages of 8 KiB.
uint64_t tcmalloc_size(uint64_t len);

// The bytes that a block keeps from any other use. `quantum` is the step between jemalloc's smallest sizes.
inline uint64_t room_for(Allocator allocator, uint64_t len, uint64_t quantum = 16) {
  if (allocator == Allocator::glibc) return chunk_size(len);
  if (allocator == Allocator::other) return len;
  if (allocator == Allocator::pymalloc) return (len + 15) & ~15ULL;
  if (allocator == Allocator::tcmalloc) return tcmalloc_size(len);
  // jemalloc and mimalloc have four sizes for each doubling. mimalloc gives a large block whole slices of 64 KiB.
  uint64_t step =
      len <= 8 ? 8 : std::max<uint64_t>(allocator == Allocator::jemalloc ? quantum : 16, std::bit_floor(len - 1) / 4);
  if (allocator == Allocator::mimalloc && len > (128 << 10)) step = 64 << 10;
  return (std::max<uint64_t>(len, 1) + step - 1) & ~(step - 1);
}

// Follows glibc's per-thread caches of freed chunks. To the arena these are in use, so one at the top of a heap
// decides whether malloc_trim can return all the free pages below it.
class ThreadCaches {
 public:
  // Without this call, the caches are those of glibc 2.36 with no tunables.
  void configure(const ledger::GlibcNote& glibc);
  [[nodiscard]] const std::optional<ledger::GlibcNote>& glibc() const { return glibc_; }

  void allocated(const ledger::Event& event);
  // `moved`: a realloc has given the block another address.
  void freed(uint32_t thread, uint64_t address, uint64_t len, bool moved);
  // The chunks that these threads hold. A thread that ends gives its cache back.
  [[nodiscard]] std::vector<Span> chunks(std::span<const uint32_t> threads) const;
  // Forgets every thread but these.
  void keep_only(std::span<const uint32_t> threads);

 private:
  using Bin = std::vector<Span>;   // The newest chunk is the last.
  using Cache = std::vector<Bin>;  // By chunk size, as far as it has been used.

  struct Rules {
    uint64_t count = 7;
    uint64_t largest_chunk = 1040;
    bool serves_aligned = false;    // From 2.38,
    bool serves_calloc = false;     // from 2.41,
    bool takes_moved = true;        // up to 2.41,
    bool begins_at_malloc = false;  // and only in 2.42, where a thread that has only ever freed has no cache.
  };

  Bin* bin_for(uint32_t thread, uint64_t len);

  std::optional<ledger::GlibcNote> glibc_;
  Rules rules_;
  absl::flat_hash_map<uint32_t, Cache> caches_;
};

}  // namespace tinyprof::analyzer
