// The peak of a process tree: the highest sum of its images' heaps at one moment.
//
// All events of one round of the collector have one time, so the order of two images' events within a round is unknown.
// Two kinds of sum are certain to have occurred: that at the end of a round, and that of one image at its highest in a
// round with each other image at the lower of its sizes before and after.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "shared/metrics/heap_meter.h"

namespace tinyprof::ledger {

class TreePeak {
 public:
  // Where one fold was measured.
  struct Moment {
    uint64_t time_ns = 0;
    std::optional<uint32_t> highest_image;  // None: at the end of that round.
    uint64_t selector = 0;                  // These two are of the sum, as in HeapLevel.
    uint64_t bytes = 0;
    TINYPROF_FIELDS(time_ns, highest_image, selector, bytes);

    [[nodiscard]] bool is_above(const Moment& other) const {
      return std::pair(selector, bytes) > std::pair(other.selector, other.bytes);
    }
  };
  using Moments = std::vector<Moment>;  // For each fold.
  struct Result {
    uint64_t bytes = 0;
    Moments moments;
  };

  explicit TreePeak(size_t folds) : folds_(folds) {}

  // In order of time. `round` has an entry for each fold.
  void add(uint64_t time_ns, uint32_t image, std::span<const HeapRound> round);
  // The image's heap is in no sum from the end of this round on. Call it before that round is over.
  void remove_at(uint64_t ended_ns, uint32_t image) { removals_.emplace(ended_ns, image); }
  // Nothing more is added for the image. This changes no result, and frees what an image with no heap has left.
  void close(uint64_t ended_ns, uint32_t image);
  // Nothing more may be added with its time.
  void end_round();
  // Between two rounds: only the sums from the round at this time on count towards the peak.
  void restart(uint64_t time_ns);
  // Of the rounds that have ended.
  [[nodiscard]] Moments moments() const;
  // Treats the current round as finished.
  [[nodiscard]] Result result() const;

  // An image's level at this moment. `before` is its level before the moment's round, and `round` is
  // what it did in that round, or null. `alive` is false if it was removed by the round's end.
  static HeapLevel level_at(const Moment& moment, uint32_t image, HeapLevel before, const HeapRound* round, bool alive);

 private:
  struct Change {
    HeapLevel before;
    HighestLevel highest;
    HeapLevel after;
  };
  struct Fold {
    HeapLevel sum;
    HighestLevel peak;
    Moment moment;
    std::map<uint32_t, Change> changes;  // In the round under way, by image.
    std::map<uint32_t, HeapLevel> levels;
  };

  static Change& change_of(Fold& fold, uint32_t image);
  void end_round(Fold& fold) const;

  std::vector<Fold> folds_;
  uint64_t time_ns_ = 0;
  std::multimap<uint64_t, uint32_t> removals_;
  std::vector<bool> removed_;  // By image.
};

}  // namespace tinyprof::ledger
