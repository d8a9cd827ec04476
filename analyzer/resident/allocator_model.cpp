#include "analyzer/resident/allocator_model.h"

#include "shared/attribution/glibc_files.h"
#include "shared/attribution/pattern.h"

namespace tinyprof::analyzer {

// A thread's cache has a bin for each size up to this. From 2.42 a tunable adds one for each doubling above it.
constexpr uint64_t largest_small_chunk = 1040;
constexpr uint64_t small_bins = 64;
// glibc allows neither to be more.
constexpr uint64_t max_cache_count = UINT16_MAX;
constexpr uint64_t max_cached_chunk = 4 << 20;

Allocator allocator_in(std::string_view path) {
  if (is_libc(path)) return Allocator::glibc;
  const std::string_view name = after_last(path, '/');
  if (name.starts_with("libjemalloc")) return Allocator::jemalloc;
  // Their debugging builds add bytes of their own to each block.
  if (name.find("debug") != std::string_view::npos) return Allocator::other;
  if (name.starts_with("libmimalloc.so")) return Allocator::mimalloc;
  return name.starts_with("libtcmalloc") ? Allocator::tcmalloc : Allocator::other;
}

uint64_t tcmalloc_size(uint64_t len) {
  constexpr uint64_t page = 8 << 10;
  static constexpr auto classes = std::to_array<uint32_t>(
      {288,  320,  352,  384,  416,   448,   480,   512,   576,   640,   704,   768,  896,  1024,
       1152, 1280, 1408, 1536, 1792,  2048,  2304,  2560,  2816,  3072,  3328,  4096, 4608, 5120,
       6144, 6656, 8192, 9216, 10240, 12288, 13312, 16384, 20480, 24576, 26624, 32768});
  if (len <= 256) return len <= 8 ? 8 : (len + 15) & ~15ULL;
  return len <= classes.back() ? *std::ranges::lower_bound(classes, len) : (len + page - 1) & ~(page - 1);
}

void ThreadCaches::configure(const ledger::GlibcNote& glibc) {
  glibc_ = glibc;
  rules_ = {.count = std::min<uint64_t>(glibc.cache_count.value_or(glibc.is_at_least(43) ? 16 : 7), max_cache_count),
            .largest_chunk = std::min(glibc.cache_chunk_bytes.value_or(largest_small_chunk), max_cached_chunk),
            .serves_aligned = glibc.is_at_least(38),
            .serves_calloc = glibc.is_at_least(41),
            .takes_moved = !glibc.is_at_least(42),
            .begins_at_malloc = glibc.is_at_least(42) && !glibc.is_at_least(43)};
}

ThreadCaches::Bin* ThreadCaches::bin_for(uint32_t thread, uint64_t len) {
  const uint64_t size = chunk_size(len);
  if (len > rules_.largest_chunk || size > rules_.largest_chunk) return nullptr;
  Cache& cache = caches_[thread];
  const size_t index = size <= largest_small_chunk
                           ? size / 16 - 2
                           : small_bins + std::bit_width(size) - std::bit_width(largest_small_chunk);
  if (index >= cache.size()) cache.resize(index + 1);
  return &cache[index];
}

void ThreadCaches::allocated(const ledger::Event& event) {
  Bin* bin = bin_for(event.thread, event.len);
  if (bin == nullptr) return;
  const bool is_small = chunk_size(event.len) <= largest_small_chunk;
  // Such a call takes the newest chunk, so those above the one that it took were never there. Others may pass it by.
  const bool takes_newest = is_small && event.alignment == 0 && (event.call != Call::calloc || rules_.serves_calloc);
  constexpr size_t longest_search = 256;  // Bounds the time for each of those others.
  const auto oldest = takes_newest || bin->size() < longest_search ? bin->rend() : bin->rbegin() + longest_search;
  const auto found = std::ranges::find(bin->rbegin(), oldest, event.address - chunk_header, &Span::start);
  if (found == oldest) {
    if (takes_newest) bin->clear();
    return;
  }
  const bool searches_bin = !is_small || (event.alignment != 0 && rules_.serves_aligned);
  bin->erase(std::prev(found.base()), searches_bin ? found.base() : bin->end());
}

void ThreadCaches::freed(uint32_t thread, uint64_t address, uint64_t len, bool moved) {
  if ((moved && !rules_.takes_moved) || (rules_.begins_at_malloc && !caches_.contains(thread))) return;
  Bin* bin = bin_for(thread, len);
  if (bin != nullptr && bin->size() < rules_.count)
    bin->push_back({address - chunk_header, address - chunk_header + chunk_size(len)});
}

std::vector<Span> ThreadCaches::chunks(std::span<const uint32_t> threads) const {
  std::vector<Span> chunks;
  for (const uint32_t thread : threads) {
    const auto cache = caches_.find(thread);
    if (cache == caches_.end()) continue;
    for (const Bin& bin : cache->second) chunks.insert(chunks.end(), bin.begin(), bin.end());
  }
  return chunks;
}

void ThreadCaches::keep_only(std::span<const uint32_t> threads) {
  absl::flat_hash_map<uint32_t, Cache> kept;
  for (const uint32_t thread : threads) {
    if (auto cache = caches_.extract(thread)) kept.insert(std::move(cache));
  }
  caches_ = std::move(kept);
}

}  // namespace tinyprof::analyzer
