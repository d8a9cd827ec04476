#include "runner/events/heap_accounts.h"

#include <algorithm>
#include <utility>

namespace tinyprof::runner {

using ledger::Amount;
using ledger::TreePeak;

HeapAccounts::HeapAccounts(uint64_t sample_bytes, uint64_t start_ns)
    : sample_bytes_(sample_bytes), folds_(ledger::folds_for(sample_bytes)), meter_(sample_bytes) {
  timeline_.set(start_ns, 0);
}

void HeapAccounts::Fold::save(Account& account, uint32_t stack, uint64_t high_seq) {
  if (std::exchange(account.saved_for, high_seq + 1) != 0) {
    touched[account.touched].at_high = account.now;
    return;
  }
  account.touched = static_cast<uint32_t>(touched.size());
  touched.push_back({stack, account.now, account.now});
}

bool HeapAccounts::make_room(uint32_t stack) {
  stacks_ = std::max(stacks_, size_t{stack} + 1);
  for (Fold& fold : folds_) {
    fold.accounts.grow_to(stacks_);
    fold.shares.grow_to(stacks_);
  }
  if (sample_bytes_ == 0) fast_stacks_ = stacks_;
  return sample_bytes_ == 0;
}

void HeapAccounts::hold_sampled(Block block, Call call, uint64_t seq) {
  const ledger::FoldShares shares(block.id, block.size, sample_bytes_);
  for (size_t fold = 0; fold < folds_.size(); ++fold) {
    folds_[fold].changed(block.stack, meter_.sampled_round_high_seq(fold)).now += shares.of_fold[fold];
  }
  ledger::HeapState::StackSums& sums = folds_.front().accounts[block.stack].sums;
  sums.calls += shares.whole.blocks;
  calls_ += shares.whole.blocks;
  sums.bytes += shares.whole.bytes;
  sums.called |= 1U << static_cast<unsigned>(call);
  const double weight = ledger::sample_weight(block.size, sample_bytes_);
  calls_variance_ += weight * (weight - 1);
  meter_.grow(shares, seq);
  ++live_blocks_;
  highest_sampled_ = std::max(highest_sampled_, meter_.live_bytes());
}

void HeapAccounts::release_sampled(Block block, uint64_t seq) {
  const ledger::FoldShares shares(block.id, block.size, sample_bytes_);
  for (size_t fold = 0; fold < folds_.size(); ++fold) {
    folds_[fold].changed(block.stack, meter_.sampled_round_high_seq(fold)).now -= shares.of_fold[fold];
  }
  meter_.shrink(shares, seq);
  --live_blocks_;
}

std::span<const ledger::HeapRound> HeapAccounts::end_round() { return round_ = meter_.end_round(); }

void HeapAccounts::settle(uint64_t time_ns, const TreePeak::Moments& tree_peak, uint32_t image) {
  if (round_.empty()) return;
  for (size_t fold = 0; fold < folds_.size(); ++fold) {
    settle(fold, time_ns, tree_peak.empty() ? TreePeak::Moment() : tree_peak[fold], image);
  }
  timeline_.set(time_ns, sample_bytes_ == 0 ? round_.front().highest.bytes : std::exchange(highest_sampled_, 0));
  timeline_.set_now(meter_.live_bytes());
  round_ = {};
}

void HeapAccounts::settle(size_t index, uint64_t time_ns, const TreePeak::Moment& tree_peak, uint32_t image) {
  Fold& fold = folds_[index];
  const ledger::HeapRound& round = round_[index];
  const bool has_own_peak = std::exchange(fold.peak_seq, meter_.peak_seq(index)) != meter_.peak_seq(index);
  if (has_own_peak) fold.peak_time_ns = time_ns;
  const uint64_t tree_seq = tree_peak.time_ns == time_ns
                                ? TreePeak::level_at(tree_peak, image, fold.before, &round, true).seq
                                : fold.before.seq;
  for (const Touched& touched : fold.touched) {
    Account& account = fold.accounts[touched.stack];
    const Amount at_high = std::exchange(account.saved_for, 0) == round.highest.seq + 1 ? touched.at_high : account.now;
    if (account.now == touched.before && at_high == touched.before) continue;  // Most blocks are short-lived.
    auto& [own, of_tree] = fold.shares[touched.stack];
    if (own.saved_for != fold.peak_seq) own = {fold.peak_seq, has_own_peak ? at_high : touched.before};
    if (of_tree.saved_for != tree_peak.time_ns) {
      of_tree = {tree_peak.time_ns, tree_seq == fold.before.seq  ? touched.before
                                    : tree_seq == round.last.seq ? account.now
                                                                 : at_high};
    }
    if (sample_bytes_ == 0) live_blocks_ += account.now.blocks - touched.before.blocks;
    if (const uint64_t change = account.now.bytes - touched.before.bytes; change != 0)
      history_.add(time_ns, touched.stack, static_cast<int64_t>(change));
  }
  fold.touched.clear();
  fold.before = round.last;
}

ledger::HeapState::StackSums HeapAccounts::totals() const {
  ledger::HeapState::StackSums totals;
  for (size_t stack = 0; stack < stacks_; ++stack) {
    const ledger::HeapState::StackSums& sums = folds_.front().accounts[stack].sums;
    totals.calls += sums.calls;
    totals.bytes += sums.bytes;
    totals.temporary += sums.temporary;
  }
  return totals;
}

std::vector<Amount> HeapAccounts::live_by_stack() const {
  std::vector<Amount> live(stacks_);
  for (const Fold& fold : folds_) {
    for (size_t stack = 0; stack < live.size(); ++stack) live[stack] += fold.accounts[stack].now;
  }
  return live;
}

ledger::HeapState HeapAccounts::state(uint64_t time_ns, const TreePeak::Moments& tree_peak,
                                      std::span<const NewestBlocks::Owner> threads) const {
  ledger::HeapState state;
  state.meter = meter_;
  state.calls_variance = calls_variance_;
  state.timeline = timeline_;
  state.timeline.extend(time_ns);
  ledger::StackHistory history = history_;
  history.extend(time_ns);
  state.history = std::move(history).state();
  state.newest = newest_.list(threads);
  for (size_t stack = 0; stack < stacks_; ++stack) state.stacks.push_back(folds_.front().accounts[stack].sums);
  for (size_t index = 0; index < folds_.size(); ++index) {
    const Fold& fold = folds_[index];
    ledger::HeapState::Fold& saved = state.folds.emplace_back(ledger::HeapState::Fold{fold.peak_time_ns, {}, {}});
    const uint64_t tree_time_ns = tree_peak.empty() ? 0 : tree_peak[index].time_ns;
    for (size_t stack = 0; stack < stacks_; ++stack) {
      const auto& [own, of_tree] = fold.shares[stack];
      saved.at_peak.push_back(own.saved_for == fold.peak_seq ? own.amount : fold.accounts[stack].now);
      saved.at_tree_peak.push_back(of_tree.saved_for == tree_time_ns ? of_tree.amount : fold.accounts[stack].now);
    }
  }
  return state;
}

}  // namespace tinyprof::runner
