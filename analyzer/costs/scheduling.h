// How high a peak could be if the same processes and threads did the same work at other times.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzer/costs/live_bytes.h"
#include "analyzer/replay/consumer.h"
#include "shared/base/range_map.h"

namespace tinyprof::analyzer {

struct ImageLifetime {
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  uint64_t peak = 0;
};

// An upper estimate of the tree's peak. Images that were alive together could all have peaked at once, and each could
// have overlapped with one up to twice as large as the one that it did overlap with. Images that ran one after another
// are assumed to do so again.
uint64_t highest_possible_sum(std::vector<ImageLifetime> images);

// The same for the threads of one image.
class ThreadPeaks final : public Consumer {
 public:
  // After the replay: the sum of the threads' own peaks, over as many threads as existed at once.
  [[nodiscard]] uint64_t highest_possible_sum() const;

  [[nodiscard]] Interests interests() const override { return {.heap = true}; }
  void heap_changed(const BlockChange& change) override;
  void pages_changed(const PageChange& change) override;

 private:
  std::vector<LiveBytes<>> threads_;  // Of the blocks that each allocated.
  // A thread has its stack from its creation until it is joined, however it is scheduled.
  RangeMap<bool> stacks_;
  size_t most_stacks_ = 0;
};

}  // namespace tinyprof::analyzer
