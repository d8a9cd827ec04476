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

void HeapHistory::add(const Block& block) {
  const uint64_t bytes = weighted_bytes(block.len, ledger_->sample_bytes());
  RunningTotals& account = totals(block.stack);
  checked_add(account.allocated, bytes);
  checked_add(live_bytes_, bytes);
  account.allocations += sample_weight(block.len, ledger_->sample_bytes());
}

void HeapHistory::remove(const Block& block) {
  const uint64_t bytes = weighted_bytes(block.len, ledger_->sample_bytes());
  RunningTotals& account = totals(block.stack);
  account.freed += bytes;
  live_bytes_ -= bytes;
  account.frees += sample_weight(block.len, ledger_->sample_bytes());
}

void HeapHistory::other(const ledger::Event& event, bool /*in_window*/) { timeline_.extend(time_of(*ledger_, event)); }

void HeapHistory::heap_changed(const BlockChange& change) {
  if (change.before != nullptr && change.before->in_window) remove(*change.before);
  const bool followed = change.key != 0;
  if (change.after != nullptr && change.after->in_window && (followed || ledger_->sample_bytes() == 0)) {
    add(*change.after);
    if (!followed) remove(*change.after);
  }
  const uint64_t time_ns = time_of(*ledger_, change.event);
  if (live_bytes_ > peak_bytes_) {
    peak_bytes_ = live_bytes_;
    peak_time_ns_ = time_ns;
  }
  timeline_.set(time_ns, live_bytes_);
}

void HeapHistory::end(const Ledger& /*ledger*/) {
  for (StackIndex stack = 0; stack < accounts_.size(); ++stack) totals(stack);
}

}  // namespace tinyprof::analyzer::perfetto
