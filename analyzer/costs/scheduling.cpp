#include "analyzer/costs/scheduling.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "analyzer/costs/sampling.h"
#include "shared/metrics/pages.h"

namespace tinyprof::analyzer {

uint64_t highest_possible_sum(std::vector<ImageLifetime> images) {
  std::ranges::sort(images, {}, &ImageLifetime::start_ns);
  std::multimap<uint64_t, uint64_t> peaks_by_end;
  std::multiset<uint64_t, std::greater<>> alive;
  std::vector<uint64_t> ranks;  // Element i: the highest that the peak of rank i among the living has been.
  const auto note_ranks = [&] {
    ranks.resize(std::max(ranks.size(), alive.size()));
    std::transform(alive.begin(), alive.end(), ranks.begin(), ranks.begin(), std::ranges::max);
  };
  for (const ImageLifetime& image : images) {
    if (!peaks_by_end.empty() && peaks_by_end.begin()->first < image.start_ns) note_ranks();
    while (!peaks_by_end.empty() && peaks_by_end.begin()->first < image.start_ns) {
      alive.erase(alive.find(peaks_by_end.extract(peaks_by_end.begin()).mapped()));
    }
    peaks_by_end.emplace(image.end_ns, image.peak);
    alive.insert(image.peak);
  }
  note_ranks();
  std::ranges::sort(images, std::greater<>(), &ImageLifetime::peak);
  uint64_t sum = 0;
  for (size_t rank = 0; rank < ranks.size(); ++rank) sum += std::min(images[rank].peak, 2 * ranks[rank]);
  return sum;
}

uint64_t ThreadPeaks::highest_possible_sum() const {
  std::vector<uint64_t> peaks;
  peaks.reserve(threads_.size());
  for (const LiveBytes<>& thread : threads_) peaks.push_back(thread.peak);
  if (peaks.empty()) return 0;
  // The first thread lives throughout.
  std::sort(peaks.begin() + 1, peaks.end(), std::greater<>());
  peaks.resize(std::min(peaks.size(), most_stacks_ + 1));
  return std::reduce(peaks.begin(), peaks.end());
}

void ThreadPeaks::heap_changed(const BlockChange& change) {
  if (change.key == 0) return;
  threads_.resize(ledger_->threads.size());
  if (const Block* block = change.before; block != nullptr && block->in_window) {
    threads_[ledger_->threads[block->thread].first].remove(weighted_bytes(block->len, ledger_->sample_bytes()));
  }
  if (const Block* block = change.after; block != nullptr && block->in_window) {
    threads_[ledger_->threads[block->thread].first].add(weighted_bytes(block->len, ledger_->sample_bytes()));
  }
}

void ThreadPeaks::pages_changed(const PageChange& change) {
  erase_replaced(stacks_, change);
  if (change.event.call != Call::mmap || (change.flags & MAP_STACK) == 0) return;
  stacks_.assign(change.event.address, change.event.len, true);
  most_stacks_ = std::max(most_stacks_, stacks_.ranges().size());
}

}  // namespace tinyprof::analyzer
