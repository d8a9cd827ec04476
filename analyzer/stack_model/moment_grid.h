// The moments at which the live blocks of an image, or of a process tree, are counted: equal steps of time, some given
// times, and between each two of those the heap's highest point. So the peak of any range between them is one of them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analyzer/costs/heap_curve.h"

namespace tinyprof::analyzer {

class MomentGrid {
 public:
  using Index = uint16_t;
  static constexpr size_t max_steps = 8192;
  static constexpr size_t max_given_times = 1024;

  struct Point {
    uint64_t time_ns = 0;  // All the events up to this time have happened. A peak is within the round 1 ns later.
    uint64_t heap_bytes = 0;
    bool is_peak = false;
    std::optional<uint32_t> highest_image = {};  // Of a peak, as in TreePeak::Moment.
    uint8_t rank = 0;                            // How many times coarsen() leaves it, unless it is a peak.
  };
  // Where the moments fall among the events of one image.
  struct Cuts {
    Index first = 0;             // It has no event before this moment.
    std::vector<uint64_t> seqs;  // The last event before each moment from there on, until there are no more.
    Index gone = 0;              // The first moment at which its blocks do not count, as it has ended; or size().

    // The same for any moment, or 0.
    [[nodiscard]] uint64_t seq_at(size_t moment) const {
      return moment < first ? 0 : seqs[std::min(moment - first, seqs.size() - 1)];
    }
  };

  // Each curve is that of a HeapRounds, and must outlive this. The moments lie from the least to the greatest of
  // `given_ns`, and there are at most `steps` steps.
  MomentGrid(std::span<const HeapCurve> curves, std::vector<uint64_t> given_ns, size_t steps);

  // In order of time, whether kept or not.
  [[nodiscard]] const std::vector<Point>& points() const { return points_; }
  [[nodiscard]] Index size() const { return static_cast<Index>(points_.size()); }
  [[nodiscard]] Cuts cuts_of(uint32_t curve) const;

  [[nodiscard]] const std::vector<Index>& kept() const { return kept_; }
  // The first kept moment from this one on, or size().
  [[nodiscard]] Index kept_from(Index moment) const { return kept_from_[moment]; }
  // Doubles the length of the steps that are kept. False if only the given times and their peaks were left.
  bool coarsen();
  [[nodiscard]] bool is_coarsened() const { return least_rank_ != 0; }

 private:
  void add_peaks();
  // Calls visit(moment, level) from the curve's first round to the moment after its last.
  template <class Visit>
  void follow(uint32_t curve, Visit visit) const;
  [[nodiscard]] Index gone_at(uint32_t curve) const;
  void keep(uint8_t least_rank);

  std::span<const HeapCurve> curves_;
  std::vector<Point> points_;
  std::vector<Index> kept_;
  std::vector<Index> kept_from_;
  uint8_t least_rank_ = 0;
};

}  // namespace tinyprof::analyzer
