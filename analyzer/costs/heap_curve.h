// The size of one image's heap in each round of the collector, kept until the peak of its process tree is known.
#pragma once

#include <cstdint>
#include <optional>
#include <queue>
#include <span>
#include <string>
#include <vector>

#include "shared/metrics/tree_peak.h"

namespace tinyprof::analyzer {

// A run of hours has millions of rounds, so each number is kept as a varint of its change.
class HeapCurve {
 public:
  class Reader {
   public:
    explicit Reader(const HeapCurve& curve) : rest_(curve.bytes_), round_(curve.last_.size()) {}
    // Moves to the next round. False at the end.
    bool next();
    [[nodiscard]] uint64_t time_ns() const { return time_ns_; }
    [[nodiscard]] std::span<const ledger::HeapRound> round() const { return round_; }

   private:
    std::string_view rest_;
    uint64_t time_ns_ = 0;
    std::vector<ledger::HeapRound> round_;
  };

  void add(uint64_t time_ns, std::span<const ledger::HeapRound> round);
  [[nodiscard]] size_t folds() const { return last_.size(); }

  uint32_t image = 0;                // Its number in the run.
  std::optional<uint64_t> ended_ns;  // None if the image outlived the recording.
  // The checkpoint whose sums stand for its earlier rounds. The first round then gives the size of the heap there.
  struct Start {
    uint64_t seq = 0;
    uint64_t time_ns = 0;
    ledger::TreePeak::Moments tree_peak;
  };
  std::optional<Start> start;

 private:
  std::string bytes_;
  uint64_t time_ns_ = 0;
  std::vector<ledger::HeapRound> last_;
};

// Gives the rounds of several curves to a TreePeak in order of time. An image's number there is its curve's index.
class CurveMerge {
 public:
  CurveMerge(std::span<const HeapCurve> curves, ledger::TreePeak& tree);

  // The time of the first round that is left.
  [[nodiscard]] uint64_t next_ns() const { return due_.empty() ? UINT64_MAX : due_.top().first; }
  void add_until(uint64_t last_ns);

 private:
  using Due = std::pair<uint64_t, uint32_t>;  // The time of a reader's round, and its index.

  ledger::TreePeak& tree_;
  std::vector<HeapCurve::Reader> readers_;
  std::priority_queue<Due, std::vector<Due>, std::greater<>> due_;
};

// For each fold, the event after which an image's share of a peak is measured; 0 if it has no share.
// With no folds, its share is its own peak.
using PeakSeqs = std::vector<uint64_t>;
// With this bit, the share is the one in the checkpoint after that event.
inline constexpr uint64_t share_in_checkpoint = uint64_t{1} << 63;

struct PeakOfTree {
  uint64_t bytes = 0;
  uint64_t time_ns = 0;
  uint64_t latest_saved_ns = 0;  // Of the folds that a checkpoint or `earlier` gave.
  std::vector<PeakSeqs> seqs;    // For each curve.
};
// `earlier` is a peak that images with no curve may have had a part in.
PeakOfTree peak_of_tree(std::span<const HeapCurve> curves, const ledger::TreePeak::Moments& earlier = {});

// One time for a peak whose folds were measured at these.
uint64_t median_time(std::vector<uint64_t> times_ns);

}  // namespace tinyprof::analyzer
