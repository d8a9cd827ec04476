// The size of one image's heap in each round of the collector, kept until the peak of its process tree is known.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shared/metrics/heap_meter.h"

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

  std::optional<uint64_t> ended_ns;  // None if the image outlived the recording.

 private:
  std::string bytes_;
  uint64_t time_ns_ = 0;
  std::vector<ledger::HeapRound> last_;
};

// For each fold, the event after which an image's share of a peak is measured; 0 if it has no share.
using PeakSeqs = std::vector<uint64_t>;

struct PeakOfTree {
  uint64_t bytes = 0;
  uint64_t time_ns = 0;
  std::vector<PeakSeqs> seqs;  // For each curve.
};
PeakOfTree peak_of_tree(std::span<const HeapCurve> curves);

// One time for a peak whose folds were measured at these.
uint64_t median_time(std::vector<uint64_t> times_ns);

}  // namespace tinyprof::analyzer
