#include "analyzer/stack_model/heap_rounds.h"

#include <algorithm>

namespace tinyprof::analyzer {

void HeapRounds::end_round(uint64_t next_ns) {
  if (std::exchange(has_changed_, false)) curve.add(time_ns_, {&round_, 1});
  round_.highest = round_.last;
  time_ns_ = next_ns;
}

void HeapRounds::pass_marks() {
  while (mark_times_ns.size() < std::min(max_marks_, ledger_->marks.size())) {
    const uint64_t time_ns = std::max(time_ns_, ledger_->marks[mark_times_ns.size()].time_ns);
    mark_times_ns.push_back(time_ns);
    end_round(time_ns + 2);  // A MomentGrid puts a round's highest point 1 ns before its end.
  }
}

void HeapRounds::heap_changed(const BlockChange& change) {
  pass_marks();
  if (change.event.time_ns > time_ns_) end_round(change.event.time_ns);
  uint64_t bytes = round_.last.bytes;
  const auto add = [&](const Block* block, uint64_t sign) {
    if (block == nullptr || !block->in_window) return;
    if (block->stack >= live_.size()) {
      live_.resize(size_t{block->stack} + 1);
      most_live.resize(live_.size());
    }
    const uint64_t weighed = sign * ledger::weighted_bytes(block->len, ledger_->sample_bytes());
    bytes += weighed;
    most_live[block->stack] = std::max(most_live[block->stack], live_[block->stack] += weighed);
  };
  add(change.before, -uint64_t{1});
  if (change.key != 0) add(change.after, 1);
  // The blocks of a checkpoint need not come in the order of their events.
  round_.last = {bytes, bytes, std::max(round_.last.seq, change.event.seq)};
  if (bytes > round_.highest.bytes) round_.highest = round_.last;
  has_changed_ = true;
}

void HeapRounds::end(const ReplayResult& /*ledger*/) {
  pass_marks();
  end_round(time_ns_);
}

}  // namespace tinyprof::analyzer
