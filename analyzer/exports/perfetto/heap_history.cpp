#include "analyzer/exports/perfetto/heap_history.h"

#include "analyzer/costs/cost.h"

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
  return accounts_[stack].saved(live_.peak).now;
}

uint64_t HeapHistory::add(uint64_t key, const Block& block) {
  const auto [bytes, blocks] = ledger::weigh(key, block.len, ledger_->sample_bytes());
  RunningTotals& account = totals(block.stack);
  checked_add(account.allocated, bytes);
  account.allocations += blocks;
  return bytes;
}

uint64_t HeapHistory::remove(uint64_t key, const Block& block) {
  const auto [bytes, blocks] = ledger::weigh(key, block.len, ledger_->sample_bytes());
  RunningTotals& account = totals(block.stack);
  account.freed += bytes;
  account.frees += blocks;
  return bytes;
}

void HeapHistory::agree_with(const Profile& profile) {
  const bool sampled = profile.peak_seqs.size() > 1;
  if (sampled) peak_time_ns_ = profile.peak_time_ns;
  for (const auto& [stack, thread, costs] : profile.stacks) {
    if (stack >= accounts_.size()) continue;
    Account& account = accounts_[stack];
    account.now.freed = account.now.allocated - costs[Cost::leaked];
    account.now.frees = account.now.allocations - costs.blocks(Cost::leaked);
    if (!sampled) continue;
    // A block that is spread over the folds may have bytes at the peak and yet not be counted there.
    const uint64_t blocks = costs[Cost::peak] == 0 ? 0 : std::max<uint64_t>(costs.blocks(Cost::peak), 1);
    account.at_peak = {.allocated = costs[Cost::peak], .allocations = blocks};
  }
}

void HeapHistory::heap_changed(const BlockChange& change) {
  if (change.before != nullptr && change.before->in_window) live_.remove(remove(change.old_key, *change.before));
  const bool followed = change.key != 0;
  if (change.after != nullptr && change.after->in_window && (followed || ledger_->sample_bytes() == 0)) {
    const uint64_t bytes = add(change.key, *change.after);
    if (!followed) {
      remove(change.key, *change.after);
    } else if (live_.add(bytes)) {
      peak_time_ns_ = time_of(*ledger_, change.event);
    }
  }
}

void HeapHistory::end(const ReplayResult& /*ledger*/) {
  for (StackIndex stack = 0; stack < accounts_.size(); ++stack) totals(stack);
}

}  // namespace tinyprof::analyzer::perfetto
