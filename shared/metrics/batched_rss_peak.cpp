#include "shared/metrics/batched_rss_peak.h"

#include <algorithm>
#include <set>
#include <vector>

namespace tinyprof::ledger {

void BatchedRssPeak::add(RssHistory history, uint32_t last_fork) {
  constexpr size_t new_in_batch = 256;
  if (last_fork != 0) history.note_forks();
  latest_start_ns_ = std::max(latest_start_ns_, history.start_ns());
  const uint32_t image = history.image();
  batch_[image] = {std::move(history), last_fork};
  if (batch_.size() < 2 * carried_over_ + new_in_batch) return;
  finish();
  drop_ended();
  carried_over_ = batch_.size();
}

std::optional<PeakRss> BatchedRssPeak::finish() {
  std::vector<const RssHistory*> histories;
  histories.reserve(batch_.size());
  for (const auto& [image, held] : batch_) histories.push_back(&held.history);
  const std::optional<PeakRss> peak = peak_rss(histories, true);
  if (peak && (!peak_ || peak->bytes > peak_->bytes)) peak_ = peak;
  return peak_;
}

// Images are numbered as they are found, so none that is yet to come has a sample from before `latest_start_ns_`.
void BatchedRssPeak::drop_ended() {
  const uint32_t newest = batch_.rbegin()->first;
  std::set<uint32_t> needed;
  for (auto entry = batch_.rbegin(); entry != batch_.rend(); ++entry) {
    const auto& [image, held] = *entry;
    if (!held.history.ends_before(latest_start_ns_) || held.last_fork > newest || needed.contains(image)) {
      needed.insert({image, held.history.forked_from()});
    }
  }
  std::erase_if(batch_, [&](const auto& entry) { return !needed.contains(entry.first); });
}

}  // namespace tinyprof::ledger
