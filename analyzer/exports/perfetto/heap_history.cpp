#include "analyzer/exports/perfetto/heap_history.h"

#include "shared/checkpoint/checkpoint.h"

namespace tinyprof::analyzer::perfetto {

RunningTotals& HeapHistory::totals(StackIndex stack) {
  if (stack >= accounts_.size()) accounts_.resize(size_t{stack} + 1);
  return accounts_[stack].saved(live_.peak).now;
}

void HeapHistory::agree_with(const Profile& profile) {
  const bool takes_peak = profile.peak_seqs.size() > 1 || lacks_past_;
  if (takes_peak) peak_time_ns_ = profile.peak_time_ns;
  for (const auto& [stack, thread, costs] : profile.stacks) {
    if (stack >= accounts_.size()) continue;
    Account& account = accounts_[stack];
    account.now.freed = account.now.allocated;
    account.now.freed -= costs.amount(Cost::leaked);
    // A block that is spread over the folds may have bytes at the peak and yet not be counted there.
    const uint64_t blocks = costs[Cost::peak] == 0 ? 0 : std::max<uint64_t>(costs.blocks(Cost::peak), 1);
    if (takes_peak) account.at_peak = {{costs[Cost::peak], blocks}, {}};
  }
}

void HeapHistory::heap_changed(const BlockChange& change) {
  if (const Block* block = change.before; block != nullptr && block->in_window) {
    const Amount amount = ledger::weigh(change.old_key, block->len, ledger_->sample_bytes());
    totals(block->stack).freed += amount;
    live_.remove(amount.bytes);
  }
  const Block* block = change.after;
  if (block == nullptr || !block->in_window || (change.key == 0 && ledger_->sample_bytes() != 0)) return;
  const Amount amount = ledger::weigh(change.key, block->len, ledger_->sample_bytes());
  totals(block->stack).allocated += amount;
  if (change.key == 0) {  // No free will come for it.
    totals(block->stack).freed += amount;
  } else if (live_.add(amount.bytes)) {
    peak_time_ns_ = time_of(*ledger_, change.event);
  }
}

void HeapHistory::resumed(const Resumption& resumption) {
  if (!resumption.has_sums || resumption.heap == nullptr) return;
  lacks_past_ = true;
  for (StackIndex stack = 0; const auto& sums : resumption.heap->stacks) {
    RunningTotals& running = totals(stack++);
    const Amount live = running.allocated;
    running.allocated = running.freed = {sums.bytes, sums.calls};
    running.freed -= live;
  }
}

void HeapHistory::end(const ReplayResult& /*ledger*/) {
  for (StackIndex stack = 0; stack < accounts_.size(); ++stack) totals(stack);
}

}  // namespace tinyprof::analyzer::perfetto
