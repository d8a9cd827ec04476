#include "analyzer/watch/live_counter.h"

#include "analyzer/costs/rss.h"
#include "shared/checkpoint/checkpoint.h"
#include "shared/metrics/sample_weight.h"

namespace tinyprof::analyzer {

void LiveFigures::operator+=(const LiveFigures& other) {
  bytes += other.bytes;
  blocks += other.blocks;
  growth += other.growth;
  bytes_per_second += other.bytes_per_second;
  calls_per_second += other.calls_per_second;
}

void LiveCounter::start(uint64_t now_ns) {
  now_ns_ = older_ns_ = newer_ns_ = now_ns;
  for (Stack& stack : stacks_) stack.older = stack.newer = stack.now;
  restart_growth();
}

void LiveCounter::advance(uint64_t now_ns) {
  now_ns_ = now_ns;
  if (now_ns - newer_ns_ < mark_interval_ns) return;
  older_ns_ = std::exchange(newer_ns_, now_ns);
  for (Stack& stack : stacks_) stack.older = std::exchange(stack.newer, stack.now);
}

void LiveCounter::restart_growth() {
  for (Stack& stack : stacks_) stack.bytes_at_restart = stack.now.bytes;
}

LiveFigures LiveCounter::figures(StackIndex index) const {
  const Stack& stack = stacks_[index];
  const auto change = [](uint64_t from, uint64_t to) { return static_cast<double>(static_cast<int64_t>(to - from)); };
  const double per_second = now_ns_ == older_ns_ ? 0 : 1e9 / change(older_ns_, now_ns_);
  return {stack.now.bytes, stack.blocks, change(stack.bytes_at_restart, stack.now.bytes),
          change(stack.older.bytes, stack.now.bytes) * per_second,
          change(stack.older.calls, stack.now.calls) * per_second};
}

void LiveCounter::other(const ledger::Event& event, bool /*in_window*/) {
  if (const auto sample = sample_of(event)) rss_ = sample->program_rss();
  if (blind_spot_.empty() && event.detail != nullptr && event.detail->note.topic == ledger::BlindSpotNote::topic)
    blind_spot_ = ledger::from_note<ledger::BlindSpotNote>(event.detail->note).cause;
}

void LiveCounter::resumed(const Resumption& resumption) {
  if (const uint64_t bytes = resumption.checkpoint.rss.bytes_at(resumption.time_ns); bytes != 0) rss_ = bytes;
}

LiveCounter::Stack& LiveCounter::stack_of(const Block& block) {
  if (block.stack >= stacks_.size()) stacks_.resize(size_t{block.stack} + 1);
  return stacks_[block.stack];
}

void LiveCounter::heap_changed(const BlockChange& change) {
  const uint64_t sample_bytes = ledger_->sample_bytes();
  if (change.before != nullptr) {
    const ledger::Amount amount = ledger::weigh(change.old_key, change.before->len, sample_bytes);
    Stack& stack = stack_of(*change.before);
    stack.now.bytes -= amount.bytes;
    stack.blocks -= amount.blocks;
  }
  // In a sampled run, a call with no block is there only as the parent of a page operation.
  if (change.after == nullptr || (change.key == 0 && sample_bytes != 0)) return;
  const ledger::Amount amount = ledger::weigh(change.key, change.after->len, sample_bytes);
  Stack& stack = stack_of(*change.after);
  stack.now.calls += amount.blocks;
  if (change.key == 0) return;
  stack.now.bytes += amount.bytes;
  stack.blocks += amount.blocks;
}

}  // namespace tinyprof::analyzer
