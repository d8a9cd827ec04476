#include "agent/unwind/executable_memory.h"

#include <algorithm>
#include <atomic>

#include "agent/elf/module_lookup.h"
#include "shared/freestanding/c_strings.h"
#include "shared/freestanding/span.h"
#include "shared/syscalls/line_reader.h"

namespace tinyprof::agent {
namespace {

// A set-associative table of chunks of 32 pages. It has room for 4 GiB; code beyond that only ends stacks early.
//
//   bit 63     32 | 31                 0
//   chunk number  | a bit for each page
constexpr uint64_t chunk_pages = 32;
constexpr uint64_t chunk_bytes = chunk_pages * arch::page_size;
constexpr uint64_t chunk_sets = 4096;
using ChunkSet = std::atomic<uint64_t>[8];
ChunkSet code_chunks[chunk_sets];
// These bound every page that was ever added, so a program without such code never touches the table.
std::atomic<uint64_t> lowest_code{~0ULL};
std::atomic<uint64_t> highest_code{0};

uint64_t chunk_of(uint64_t entry) { return entry >> chunk_pages; }

// The bits of the chunk's pages that lie in the span.
uint64_t pages_in(uint64_t chunk, Span span) {
  const uint64_t start = chunk * chunk_bytes;
  const auto below = [start](uint64_t address) {
    return (uint64_t{1} << (std::clamp(address, start, start + chunk_bytes) - start) / arch::page_size) - 1;
  };
  return below(span.end) & ~below(span.start);
}

void add_pages(uint64_t chunk, uint64_t pages) {
  for (const bool takes_empty : {false, true}) {
    for (std::atomic<uint64_t>& entry : code_chunks[chunk % chunk_sets]) {
      uint64_t old = entry.load();
      while (chunk_of(old) == chunk || (takes_empty && static_cast<uint32_t>(old) == 0)) {
        if (entry.compare_exchange_weak(old, chunk << chunk_pages | static_cast<uint32_t>(old) | pages)) return;
      }
    }
  }
}

// Takes a line such as "7f00-7f80 r-xp 00000000 00:00 0 NAME".
void add_if_generated(const char* line) {
  const uint64_t start = take_number(line, 16);
  const uint64_t end = take_number(line, 16);
  if (!starts_with(line, "r-x") && !starts_with(line, "rwx")) return;
  // Modules are left out, because the loader unmaps them unseen.
  if (!find_module(start)) add_generated_code({start, end - start});
}

}  // namespace

bool is_generated_code(uint64_t address) {
  if (address < lowest_code.load() || address >= highest_code.load()) return false;
  const uint64_t chunk = address / chunk_bytes;
  return std::ranges::any_of(code_chunks[chunk % chunk_sets], [=](const std::atomic<uint64_t>& entry) {
    const uint64_t value = entry.load();
    return chunk_of(value) == chunk && (value >> address / arch::page_size % chunk_pages & 1) != 0;
  });
}

void add_generated_code(Range pages) {
  const Span span{pages.start, pages.start + std::min(pages.size, sizeof code_chunks / sizeof(uint64_t) * chunk_bytes)};
  if (span.end > arch::address_limit) return;
  for (uint64_t old = lowest_code.load(); span.start < old && !lowest_code.compare_exchange_weak(old, span.start);) {
  }
  for (uint64_t old = highest_code.load(); span.end > old && !highest_code.compare_exchange_weak(old, span.end);) {
  }
  for (uint64_t chunk = span.start / chunk_bytes; chunk * chunk_bytes < span.end; ++chunk)
    add_pages(chunk, pages_in(chunk, span));
}

void remove_generated_code(Range pages) {
  const Span span{std::max(pages.start, lowest_code.load()), std::min(pages.start + pages.size, highest_code.load())};
  if (span.start >= span.end) return;
  const uint64_t first = span.start / chunk_bytes;
  for (uint64_t chunk = first; chunk < first + chunk_sets && chunk * chunk_bytes < span.end; ++chunk) {
    for (std::atomic<uint64_t>& entry : code_chunks[chunk % chunk_sets]) {
      uint64_t old = entry.load();
      for (uint64_t gone = 0; (gone = old & pages_in(chunk_of(old), span)) != 0;) {
        if (entry.compare_exchange_weak(old, old & ~gone)) break;
      }
    }
  }
}

void find_generated_code() {
  remove_generated_code({0, arch::address_limit});
  static char text[64 << 10];  // Large, since each system call lengthens the pause.
  syscalls::each_line_of("/proc/self/maps", text, add_if_generated);
}

}  // namespace tinyprof::agent
