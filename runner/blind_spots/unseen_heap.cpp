#include "runner/blind_spots/unseen_heap.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "runner/symbolizer/allocator_recognizer.h"

namespace tinyprof::runner {
namespace {

struct HeapContext {
  uint64_t sample_bytes;
  uint64_t threads;
  std::string malloc_library;
};

// The sites are one allocator's. Gives its resident memory that held no recorded block, or 0 if that may be its
// start-up, its tables, or blocks that were not sampled.
uint64_t unseen_bytes(const std::vector<MappingSite>& sites, const HeapContext& context) {
  uint64_t unseen = 0;
  uint64_t grown_unseen = 0;  // The part that was mapped under no hook, after start-up.
  uint64_t seen = 0;
  double footprint = 0;
  bool is_hooked = false;
  for (const MappingSite& site : sites) {
    unseen += site.resident_without_blocks;
    if (site.cause == MappingSite::other_call) grown_unseen += site.resident_without_blocks;
    seen += site.resident_with_blocks;
    footprint += site.sampled_footprint;
    is_hooked |= site.held_block || site.cause == MappingSite::hooked_call || site.path == context.malloc_library;
  }
  constexpr uint64_t tables_of_thread = 512 << 10;
  const uint64_t tables = least_unseen_heap_bytes + (is_hooked ? seen / 8 + context.threads * tables_of_thread : 0);
  if (context.sample_bytes == 0) return unseen > tables ? unseen : 0;

  // Blocks that take 8 intervals go without a sample once in e^8 times. In a range that hooked calls are known to use,
  // they may be blocks of one byte that take 16, or each thread's first of each size, in a huge page of its own.
  constexpr double huge_pages_of_thread = 16 << 20;
  const auto interval = static_cast<double>(context.sample_bytes);
  const double explained = static_cast<double>(tables) + footprint + 8 * interval;
  const double sparse = is_hooked ? 120 * interval + static_cast<double>(context.threads) * huge_pages_of_thread : 0;
  if (static_cast<double>(unseen) > explained + sparse) return unseen;
  return static_cast<double>(grown_unseen) > explained ? grown_unseen : 0;
}

void examine_module(std::vector<MappingSite> sites, const HeapContext& context, AllocatorRecognizer& recognizer,
                    UnseenHeaps& heaps) {
  for (const MappingSite& site : sites) {
    if (site.is_executable && site.cause != MappingSite::hooked_call && !heaps.embedded_allocator)
      heaps.embedded_allocator = recognizer.known_allocator(site.addresses);
  }
  const auto add_unseen = [](uint64_t sum, const MappingSite& site) { return sum + site.resident_without_blocks; };
  if (std::accumulate(sites.begin(), sites.end(), uint64_t{0}, add_unseen) <= least_unseen_heap_bytes) return;
  std::erase_if(sites, [&](const MappingSite& site) {
    if (site.has_allocators_mapper && recognizer.is_executable_with_malloc()) return false;
    return site.cause != MappingSite::hooked_call && !recognizer.is_like_malloc(site.addresses, site.is_brk);
  });
  if (const uint64_t bytes = unseen_bytes(sites, context); bytes > heaps.bytes) {
    heaps.bytes = bytes;
    heaps.path = sites.front().path;
    heaps.is_in_executable = sites.front().is_executable;
  }
}

}  // namespace

std::shared_ptr<const UnseenHeaps> find_unseen_heaps(std::vector<MappingSite> sites, const ledger::ProcessNote& process,
                                                     uint64_t threads, ImageSymbolizer& names) {
  auto heaps = std::make_shared<UnseenHeaps>();
  const HeapContext context{process.sample_bytes, threads, process.allocator};
  std::map<uint32_t, std::vector<MappingSite>> by_module;
  for (MappingSite& site : sites) by_module[site.module].push_back(std::move(site));
  for (auto& [module, own] : by_module) {
    const bool is_executable = own.front().is_executable;
    if (!is_executable && std::ranges::none_of(own, &MappingSite::resident_without_blocks)) continue;
    names.inspect(module, [=, of_module = std::move(own)](symbols::Module& file, symbols::DebugFiles& debug_files) {
      AllocatorRecognizer recognizer(file, debug_files, is_executable);
      examine_module(of_module, context, recognizer, *heaps);
    });
  }
  return heaps;
}

}  // namespace tinyprof::runner
