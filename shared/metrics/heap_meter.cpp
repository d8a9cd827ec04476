#include "shared/metrics/heap_meter.h"

#include <utility>

namespace tinyprof::ledger {

// A block of this many sampling intervals is sampled 98 times in 100.
constexpr uint64_t intervals_of_spread_block = 4;

FoldShares::FoldShares(uint64_t allocation_id, uint64_t len, uint64_t sample_bytes)
    : whole(weigh(allocation_id, len, sample_bytes)), spread(len / intervals_of_spread_block >= sample_bytes) {
  Amount& own = of_fold[hash_of_block(allocation_id) % sampled_folds];
  own = whole;
  if (!spread) return;
  own.bytes %= sampled_folds;
  for (Amount& share : of_fold) share.bytes += whole.bytes / sampled_folds;
}

unsigned HeapMeter::change(const FoldShares& block, int64_t sign, uint64_t seq) {
  live_bytes_ += sign * block.whole.bytes;
  last_seq_ = seq;
  unsigned at_new_peak = 0;
  sampled_peak_ = 0;
  for (size_t index = 0; index < folds_.size(); ++index) {
    Fold& fold = folds_[index];
    fold.bytes += sign * block.of_fold[index].bytes;
    if (!block.spread) fold.unspread_bytes += sign * block.of_fold[index].bytes;
    fold.in_round.offer(level_of(fold));
    if (fold.peak.offer(level_of(fold))) at_new_peak |= 1U << index;
    sampled_peak_ += fold.peak.level().bytes;
  }
  return at_new_peak;
}

std::span<const HeapRound> HeapMeter::end_round() {
  if (std::exchange(last_round_seq_, last_seq_) == last_seq_) return {};
  round_.clear();
  if (folds_.size() == 1) {
    round_.push_back(
        {{exact_round_high_, exact_round_high_, exact_round_high_seq_}, {live_bytes_, live_bytes_, last_seq_}});
    exact_round_high_ = live_bytes_;
    exact_round_high_seq_ = last_seq_;
    return round_;
  }
  for (Fold& fold : folds_) {
    round_.push_back({fold.in_round.level(), level_of(fold)});
    fold.in_round = HighestLevel(level_of(fold));
  }
  return round_;
}

std::vector<uint64_t> HeapMeter::peak_seqs() const {
  std::vector<uint64_t> seqs(folds_.size());
  for (size_t fold = 0; fold < seqs.size(); ++fold) seqs[fold] = peak_seq(fold);
  return seqs;
}

std::vector<HeapRound> HeapMeter::steady_round() const {
  std::vector<HeapRound> round;
  for (const Fold& fold : folds_) {
    const HeapLevel level = folds_.size() == 1 ? HeapLevel{live_bytes_, live_bytes_, last_seq_} : level_of(fold);
    round.push_back({level, level});
  }
  return round;
}

}  // namespace tinyprof::ledger
