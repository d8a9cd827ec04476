#include "analyzer/resident/allocator_model.h"

namespace tinyprof::analyzer {

constexpr uint64_t largest_cached = 1032;

Allocator allocator_in(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.starts_with("libc.so") || name.starts_with("libc-2.")) return Allocator::glibc;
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

ThreadCaches::Bin* ThreadCaches::bin_for(uint32_t thread, uint64_t len) {
  if (len > largest_cached) return nullptr;
  Cache& cache = caches_[thread];
  const size_t index = chunk_size(len) / 16 - 2;
  if (index >= cache.size()) cache.resize(index + 1);
  return &cache[index];
}

void ThreadCaches::allocated(const ledger::Event& event) {
  Bin* bin = bin_for(event.thread, event.len);
  if (bin == nullptr) return;
  uint64_t place = bin->count;
  while (place != 0 && bin->addresses[place - 1] != event.address) --place;
  // malloc takes the newest chunk, so those above the one that it took were never there. The others may pass it by.
  const bool prefers_cache = event.call != Call::calloc && event.alignment == 0;
  if (place != 0 || prefers_cache) bin->count = place == 0 ? 0 : place - 1;
}

void ThreadCaches::freed(uint32_t thread, uint64_t address, uint64_t len) {
  Bin* bin = bin_for(thread, len);
  if (bin != nullptr && bin->count < bin->addresses.size()) bin->addresses[bin->count++] = address;
}

std::vector<Span> ThreadCaches::chunks(std::span<const uint32_t> threads) const {
  std::vector<Span> chunks;
  for (const uint32_t thread : threads) {
    const auto cache = caches_.find(thread);
    if (cache == caches_.end()) continue;
    uint64_t size = chunk_size(0);
    for (const Bin& bin : cache->second) {
      for (const uint64_t address : std::span(bin.addresses).first(bin.count)) {
        chunks.push_back({address - chunk_header, address - chunk_header + size});
      }
      size += 16;
    }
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
