#include "agent/unwind/executable_memory.h"

#include <algorithm>
#include <atomic>

#include "agent/base/imports.h"
#include "shared/freestanding/span.h"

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

// Reads lines such as "7f00-7f80 r-xp 00000000 00:00 0 NAME", a character at a time.
class MapsParser {
 public:
  void take(char c) {
    if (c == '\n') {
      *this = {};
    } else if (field_ < 2 && c != '-' && c != ' ') {
      bounds_[field_] = bounds_[field_] << 4 | static_cast<uint64_t>(c <= '9' ? c - '0' : c - 'a' + 10);
    } else if (++field_ == 3) {
      is_readable_ = c == 'r';
    } else if (field_ == 5 && c == 'x' && is_readable_) {
      add_unless_module({bounds_[0], bounds_[1] - bounds_[0]});
    }
  }

 private:
  // The loader unmaps a module unseen.
  static void add_unless_module(Range pages) {
    dl_find_object object;
    if (_dl_find_object(reinterpret_cast<void*>(pages.start), &object) != 0) add_generated_code(pages);
  }

  uint64_t bounds_[2] = {};
  unsigned field_ = 0;  // The two addresses, and then one for each character.
  bool is_readable_ = false;
};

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
  const long file = guarded_syscall<Syscall::open_to_read>("/proc/self/maps");
  if (file < 0) return;
  static char text[64 << 10];  // Large, since each system call lengthens the pause.
  MapsParser parser;
  for (long size = 0; (size = guarded_syscall<Syscall::read>(file, text, sizeof text)) > 0;) {
    for (long index = 0; index < size; ++index) parser.take(text[index]);
  }
  guarded_syscall<Syscall::close>(file);
}

}  // namespace tinyprof::agent
