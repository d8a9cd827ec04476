#include "runner/glibc/malloc_settings.h"

#include <algorithm>
#include <bit>

#include "shared/arch/arch.h"
#include "shared/proc/remote_module.h"

namespace tinyprof::runner {
namespace {

constexpr size_t max_version_bytes = 32;

// malloc_par has no exported symbol. It ends in the number of small bins in use, the limit on a size, and the count of
// chunks. These are the distances in words from the first of the three back to other members.
constexpr size_t to_huge_page_size = 8;     // thp_pagesize, from 2.35.
constexpr size_t nearest_arena_test = 7;    // Up to 2.34,
constexpr size_t furthest_arena_test = 11;  // and in 2.43.
constexpr size_t mmap_limit_from_end = 6;   // n_mmaps_max is a half of this word or of the next.
constexpr uint64_t default_arena_test = 8;
constexpr uint32_t default_mmap_limit = 65536;

constexpr uint64_t least_chunk = 32;
constexpr uint64_t chunk_step = 16;
constexpr uint64_t small_bins = 64;
constexpr uint64_t max_cached_chunk = 8 << 20;

// The limit was the largest request up to 2.41, and is now a bound that a chunk's size must be below.
uint64_t largest_chunk(uint64_t limit, const ledger::GlibcNote& note) {
  if (note.is_at_least(42)) return (limit - 1) / chunk_step * chunk_step;
  return std::max(least_chunk, (limit + sizeof(uint64_t) + chunk_step - 1) / chunk_step * chunk_step);
}

// 2.42.0 does not cache the chunks of its last small bin, whose size is the bound itself.
bool bins_agree(uint64_t bins, uint64_t chunk) {
  const uint64_t needed = std::min(small_bins, chunk / chunk_step - 1);
  return bins != 0 && bins <= small_bins && chunk <= max_cached_chunk && (bins == needed || bins == needed + 1);
}

// Either may have been changed, but programs rarely change both.
bool has_a_default(std::span<const uint64_t> data, size_t index) {
  for (size_t back = nearest_arena_test; back <= furthest_arena_test; ++back) {
    if (data[index - back] == default_arena_test) return true;
  }
  return std::ranges::any_of(data.subspan(index - mmap_limit_from_end, 2), [](uint64_t word) {
    return word >> 32 == default_mmap_limit || static_cast<uint32_t>(word) == default_mmap_limit;
  });
}

}  // namespace

void find_malloc_settings(std::span<const uint64_t> data, ledger::GlibcNote& note) {
  uint64_t most_bins = 0;  // Other data is likelier to look like a cache with one bin than like one with 64.
  for (size_t index = furthest_arena_test; index + 2 < data.size(); ++index) {
    const uint64_t bins = data[index];
    if (bins <= most_bins || bins > small_bins || data[index + 2] > UINT16_MAX) continue;
    const uint64_t chunk = largest_chunk(data[index + 1], note);
    if (!bins_agree(bins, chunk) || !has_a_default(data, index)) continue;
    most_bins = bins;
    note.cache_count = static_cast<uint32_t>(data[index + 2]);
    note.cache_chunk_bytes = chunk;
    const uint64_t huge = note.is_at_least(35) ? data[index - to_huge_page_size] : 0;
    note.trim_step_bytes = std::has_single_bit(huge) ? std::max(huge, arch::page_size) : arch::page_size;
  }
}

ledger::GlibcNote read_glibc(const proc::RemoteMemory& memory, uint64_t libc) {
  ledger::GlibcNote note;
  const auto module = proc::RemoteModule::at(memory, libc);
  if (!module) return note;
  if (const Span symbol = module->find("__nptl_version"); symbol.size() != 0 && symbol.size() <= max_version_bytes) {
    const std::vector<char> text = memory.array<char>(symbol.start, symbol.size());
    note.version.assign(text.begin(), std::ranges::find(text, '\0'));
  }
  const Span data = module->variables().initialized;
  find_malloc_settings(memory.array<uint64_t>(data.start, data.size() / sizeof(uint64_t)), note);
  return note;
}

}  // namespace tinyprof::runner
