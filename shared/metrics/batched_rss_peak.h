// Gives what peak_rss() gives for a whole run, without holding all the histories at once.
//
// The sum at a moment depends only on the images that are alive then, and on those that they were forked from. Leaving
// out an image never raises it. So the peak is the highest of batches that each have all of these for some time.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "shared/metrics/rss_history.h"

namespace tinyprof::ledger {

class BatchedRssPeak {
 public:
  // `known` is the peak of images that will not be added.
  explicit BatchedRssPeak(std::optional<PeakRss> known = {}) : peak_(known) {}

  // In order of image. `last_fork` is the highest number of an image that was forked from this one, or 0.
  void add(RssHistory history, uint32_t last_fork);
  std::optional<PeakRss> finish();

 private:
  struct Held {
    RssHistory history;
    uint32_t last_fork = 0;
  };

  void drop_ended();

  std::map<uint32_t, Held> batch_;  // By image.
  size_t carried_over_ = 0;
  uint64_t latest_start_ns_ = 0;
  std::optional<PeakRss> peak_;
};

}  // namespace tinyprof::ledger
