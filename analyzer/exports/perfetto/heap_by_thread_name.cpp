#include "analyzer/exports/perfetto/heap_by_thread_name.h"

#include <algorithm>

#include "analyzer/attribution/place.h"
#include "analyzer/costs/cost.h"

namespace tinyprof::analyzer::perfetto {

void HeapByThreadName::heap_changed(const BlockChange& change) {
  // A timeline takes up to 8 KiB, and a server may have a name for each request.
  constexpr size_t max_timelines = 4096;
  if (change.key == 0 || !ledger_->threads.is_foreseen()) return;
  const auto apply = [&](const Block* block, uint64_t key, bool is_added) {
    if (block == nullptr || !block->in_window) return;
    const uint32_t namesake = ledger_->threads[block->thread].namesake;
    if (heaps_.size() == max_timelines && !heaps_.contains(namesake)) return;
    Heap& heap = heaps_[namesake];
    const uint64_t bytes = ledger::weigh(key, block->len, ledger_->sample_bytes()).bytes;
    is_added ? void(heap.live.add(bytes)) : heap.live.remove(bytes);
    heap.by_time.set(change.event.time_ns, heap.live.now);
  };
  apply(change.before, change.old_key, false);
  apply(change.after, change.key, true);
}

std::vector<HeapByThreadName::Curve> HeapByThreadName::curves(const ReplayResult& ledger, uint64_t end_ns) const {
  constexpr size_t max_curves = 32;
  if (heaps_.size() < 2) return {};
  std::vector<std::pair<uint64_t, uint32_t>> by_peak;
  by_peak.reserve(heaps_.size());
  for (const auto& [namesake, heap] : heaps_) by_peak.emplace_back(heap.live.peak, namesake);
  std::ranges::sort(by_peak, std::greater<>());
  by_peak.resize(std::min(by_peak.size(), max_curves));
  std::vector<Curve> curves;
  for (const auto& [peak, namesake] : by_peak) {
    const Heap& heap = heaps_.at(namesake);
    // A step has its highest value, so the last one must be followed by what stayed.
    Timeline by_time = heap.by_time;
    by_time.extend(end_ns);
    std::vector<TimelinePoint> points = points_of(by_time);
    points.emplace_back(std::max(end_ns, points.back().first), heap.live.now);
    curves.push_back({thread_name_label(ledger.threads[namesake].name), std::move(points)});
  }
  return curves;
}

}  // namespace tinyprof::analyzer::perfetto
