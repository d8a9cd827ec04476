#include "analyzer/exports/perfetto/heap_history.h"

#include "analyzer/costs/cost.h"
#include "analyzer/costs/sampling.h"

namespace tinyprof::analyzer::perfetto {

RunningTotals& RunningTotals::operator+=(const RunningTotals& other) {
  checked_add(allocated, other.allocated);
  freed += other.freed;
  allocations += other.allocations;
  frees += other.frees;
  return *this;
}

RunningTotals& HeapHistory::totals(StackIndex stack) {
  if (stack >= accounts_.size()) accounts_.resize(size_t{stack} + 1);
  Account& account = accounts_[stack];
  if (account.saved_for_peak != peak_bytes_) {
    account.saved_for_peak = peak_bytes_;
    account.at_peak = account.at_end;
  }
  return account.at_end;
}

void HeapHistory::add(uint64_t key, const Block& block) {
  const auto [bytes, blocks] = ledger::weigh(key, block.len, ledger_->sample_bytes());
  RunningTotals& account = totals(block.stack);
  checked_add(account.allocated, bytes);
  checked_add(live_bytes_, bytes);
  account.allocations += blocks;
}

void HeapHistory::remove(uint64_t key, const Block& block) {
  const auto [bytes, blocks] = ledger::weigh(key, block.len, ledger_->sample_bytes());
  RunningTotals& account = totals(block.stack);
  account.freed += bytes;
  live_bytes_ -= bytes;
  account.frees += blocks;
}

void HeapHistory::agree_with(const Profile& profile) {
  const bool sampled = profile.peak_seqs.size() > 1;
  if (sampled) peak_time_ns_ = profile.peak_time_ns;
  for (const auto& [stack, thread, costs] : profile.stacks) {
    if (stack >= accounts_.size()) continue;
    Account& account = accounts_[stack];
    account.at_end.freed = account.at_end.allocated - costs[Cost::leaked];
    account.at_end.frees = account.at_end.allocations - costs.leaked_blocks;
    if (!sampled) continue;
    // A block that is spread over the folds may have bytes at the peak and yet not be counted there.
    const uint64_t blocks = costs[Cost::peak] == 0 ? 0 : std::max<uint64_t>(costs.peak_blocks, 1);
    account.at_peak = {.allocated = costs[Cost::peak], .allocations = blocks};
  }
}

void HeapHistory::heap_changed(const BlockChange& change) {
  if (change.before != nullptr && change.before->in_window) remove(change.old_key, *change.before);
  const bool followed = change.key != 0;
  if (change.after != nullptr && change.after->in_window && (followed || ledger_->sample_bytes() == 0)) {
    add(change.key, *change.after);
    if (!followed) remove(change.key, *change.after);
  }
  const uint64_t time_ns = time_of(*ledger_, change.event);
  if (live_bytes_ > peak_bytes_) {
    peak_bytes_ = live_bytes_;
    peak_time_ns_ = time_ns;
  }
}

void HeapHistory::end(const Ledger& /*ledger*/) {
  for (StackIndex stack = 0; stack < accounts_.size(); ++stack) totals(stack);
}

}  // namespace tinyprof::analyzer::perfetto
