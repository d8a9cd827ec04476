#include "shared/metrics/tree_peak.h"

#include <cassert>

namespace tinyprof::ledger {
namespace {

const HeapLevel& lower_of(const HeapLevel& one, const HeapLevel& other) {
  return other.selector <= one.selector ? other : one;
}

HeapLevel replacing(HeapLevel sum, const HeapLevel& old_part, const HeapLevel& new_part) {
  return {sum.selector - old_part.selector + new_part.selector, sum.bytes - old_part.bytes + new_part.bytes};
}

}  // namespace

TreePeak::Change& TreePeak::change_of(Fold& fold, uint32_t image) {
  const HeapLevel level = fold.levels[image];
  return fold.changes.try_emplace(image, Change{level, HighestLevel(level), level}).first->second;
}

void TreePeak::add(uint64_t time_ns, uint32_t image, std::span<const HeapRound> round) {
  if (round.size() != folds_.size()) return;
  assert(time_ns >= time_ns_);
  if (time_ns != time_ns_) end_round();
  time_ns_ = time_ns;
  for (size_t index = 0; index < folds_.size(); ++index) {
    Change& change = change_of(folds_[index], image);
    change.highest.offer(round[index].highest);
    change.after = round[index].last;
  }
}

void TreePeak::close(uint64_t ended_ns, uint32_t image) {
  if (folds_.front().levels.contains(image)) return;
  for (auto [removal, end] = removals_.equal_range(ended_ns); removal != end; ++removal) {
    if (removal->second == image) return void(removals_.erase(removal));
  }
}

void TreePeak::end_round() {
  for (; !removals_.empty() && removals_.begin()->first <= time_ns_; removals_.erase(removals_.begin())) {
    const uint32_t image = removals_.begin()->second;
    if (image >= removed_.size()) removed_.resize(size_t{image} + 1);
    removed_[image] = true;
    for (Fold& fold : folds_) {
      // Unless it made calls in this round, it may have been gone all through it.
      if (fold.changes.contains(image)) continue;
      if (const auto level = fold.levels.extract(image)) fold.sum = replacing(fold.sum, level.mapped(), {});
    }
  }
  for (Fold& fold : folds_) end_round(fold);
}

void TreePeak::end_round(Fold& fold) const {
  HeapLevel lowest = fold.sum;
  for (auto& [image, change] : fold.changes) {
    fold.levels[image] = change.after;
    if (image < removed_.size() && removed_[image]) {
      change.after = {};
      fold.levels.erase(image);
    }
    lowest = replacing(lowest, change.before, lower_of(change.before, change.after));
    fold.sum = replacing(fold.sum, change.before, change.after);
  }
  for (const auto& [image, change] : fold.changes) {
    const HeapLevel sum = replacing(lowest, lower_of(change.before, change.after), change.highest.level());
    // A sum below the peak is only a lower bound, and does not show that the tree's heap fell.
    if (sum.selector >= fold.peak.level().selector && fold.peak.offer(sum))
      fold.moment = {time_ns_, image, sum.selector, sum.bytes};
  }
  if (fold.peak.offer(fold.sum)) fold.moment = {time_ns_, std::nullopt, fold.sum.selector, fold.sum.bytes};
  fold.changes.clear();
}

void TreePeak::restart(uint64_t time_ns) {
  time_ns_ = time_ns;
  for (Fold& fold : folds_) {
    fold.peak = HighestLevel();
    fold.moment = {};
  }
}

TreePeak::Moments TreePeak::moments() const {
  Moments moments;
  moments.reserve(folds_.size());
  for (const Fold& fold : folds_) moments.push_back(fold.moment);
  return moments;
}

TreePeak::Result TreePeak::result() const {
  TreePeak ended = *this;
  ended.end_round();
  Result result{0, ended.moments()};
  for (const Moment& moment : result.moments) result.bytes += moment.bytes;
  return result;
}

HeapLevel TreePeak::level_at(const Moment& moment, uint32_t image, HeapLevel before, const HeapRound* round,
                             bool alive) {
  if (moment.highest_image == image && round != nullptr) return round->highest;
  if (!alive) return {};
  if (round == nullptr) return before;
  return moment.highest_image ? lower_of(before, round->last) : round->last;
}

}  // namespace tinyprof::ledger
