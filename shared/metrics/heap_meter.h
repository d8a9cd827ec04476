// Follows the size of one image's heap and finds its peak. The runner and the analyzer both use it, and so agree.
//
// In a sampled run the size is an estimate, and the highest of many estimates is too high. So the peak is found by
// cross-validation: the sampled blocks are dealt into folds at random, each fold is measured at the moment when the
// other folds are largest, and the peak is the sum of those measures. An exact run has one fold, which is measured at
// its own highest point.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "shared/metrics/sample_weight.h"

namespace tinyprof::ledger {

inline constexpr size_t sampled_folds = 8;
constexpr size_t folds_for(uint64_t sample_bytes) { return sample_bytes == 0 ? 1 : sampled_folds; }

// One fold of the heap, just after the event `seq`.
struct HeapLevel {
  uint64_t selector = 0;  // The other folds' bytes. This fold is measured when they are highest.
  uint64_t bytes = 0;     // The fold's own.
  uint64_t seq = 0;
  TINYPROF_FIELDS(selector, bytes, seq);
};

// Keeps the first level with the highest `selector`. While the selector stays at that height, a level with more bytes
// of its own replaces it; otherwise a heap that only grows would lose its last samples.
class HighestLevel {
 public:
  explicit HighestLevel(HeapLevel first = {}) : level_(first) {}

  // True if `next` is now the highest.
  bool offer(const HeapLevel& next) {
    if (next.selector != level_.selector) selector_is_highest_ = next.selector > level_.selector;
    if (!selector_is_highest_ || (next.selector == level_.selector && next.bytes <= level_.bytes)) return false;
    level_ = next;
    return true;
  }
  [[nodiscard]] const HeapLevel& level() const { return level_; }

 private:
  HeapLevel level_;
  bool selector_is_highest_ = true;

 public:
  TINYPROF_FIELDS(level_, selector_is_highest_);
};

// What one fold did in one round of the collector, which is the ledger's unit of time.
struct HeapRound {
  HeapLevel highest;
  HeapLevel last;
};

// How a sampled block is divided among the folds. One so large that it is nearly always sampled adds no noise, so its
// bytes are spread over all folds, and count in every fold's selector.
struct FoldShares {
  FoldShares(uint64_t allocation_id, uint64_t len, uint64_t sample_bytes);

  Amount whole;
  std::array<Amount, sampled_folds> of_fold{};
  bool spread;
};

class HeapMeter {
 public:
  explicit HeapMeter(uint64_t sample_bytes = 0) : folds_(folds_for(sample_bytes)) {}

  // For an exact run. True at a new peak.
  bool grow(uint64_t bytes, uint64_t seq) { return change(bytes, true, seq); }
  void shrink(uint64_t bytes, uint64_t seq) { change(-bytes, false, seq); }
  // Either of those. `bytes` is modulo 2^64.
  bool change(uint64_t bytes, bool grows, uint64_t seq) {
    live_bytes_ += bytes;
    last_seq_ = seq;
    if ((live_bytes_ & -uint64_t{grows}) <= exact_round_high_) return false;
    exact_round_high_ = live_bytes_;
    exact_round_high_seq_ = seq;
    if (live_bytes_ <= exact_peak_) return false;
    exact_peak_ = live_bytes_;
    exact_peak_seq_ = seq;
    return true;
  }

  // For a sampled run. Bit i of the result is set if fold i is at a new peak.
  unsigned grow(const FoldShares& block, uint64_t seq) { return change(block, 1, seq); }
  void shrink(const FoldShares& block, uint64_t seq) { change(block, -1, seq); }

  // One for each fold, or none if the heap has not changed since the last call. They last until the next call.
  std::span<const HeapRound> end_round();

  [[nodiscard]] uint64_t live_bytes() const { return live_bytes_; }
  [[nodiscard]] uint64_t peak_bytes() const { return exact_peak_ + sampled_peak_; }
  // For each fold, the event after which it was measured.
  [[nodiscard]] std::vector<uint64_t> peak_seqs() const;
  [[nodiscard]] uint64_t peak_seq(size_t fold) const {
    return folds_.size() == 1 ? exact_peak_seq_ : folds_[fold].peak.level().seq;
  }
  // The same for the highest point of this round.
  [[nodiscard]] uint64_t exact_round_high_seq() const { return exact_round_high_seq_; }
  [[nodiscard]] uint64_t sampled_round_high_seq(size_t fold) const { return folds_[fold].in_round.level().seq; }
  [[nodiscard]] size_t folds() const { return folds_.size(); }
  // A round in which the heap stays as it is now.
  [[nodiscard]] std::vector<HeapRound> steady_round() const;

 private:
  struct Fold {
    uint64_t bytes = 0;
    uint64_t unspread_bytes = 0;
    HighestLevel in_round;
    HighestLevel peak;
    TINYPROF_FIELDS(bytes, unspread_bytes, in_round, peak);
  };

  unsigned change(const FoldShares& block, int64_t sign, uint64_t seq);
  [[nodiscard]] HeapLevel level_of(const Fold& fold) const {
    return {live_bytes_ - fold.unspread_bytes, fold.bytes, last_seq_};
  }

  uint64_t live_bytes_ = 0;
  uint64_t last_seq_ = 0;
  uint64_t exact_round_high_ = 0;
  uint64_t exact_round_high_seq_ = 0;
  uint64_t exact_peak_ = 0;
  uint64_t exact_peak_seq_ = 0;
  uint64_t sampled_peak_ = 0;
  uint64_t last_round_seq_ = 0;
  std::vector<Fold> folds_;
  std::vector<HeapRound> round_;

 public:
  // As checkpoints store it.
  TINYPROF_FIELDS(live_bytes_, last_seq_, exact_round_high_, exact_round_high_seq_, exact_peak_, exact_peak_seq_,
                  sampled_peak_, last_round_seq_, folds_);
};

}  // namespace tinyprof::ledger
