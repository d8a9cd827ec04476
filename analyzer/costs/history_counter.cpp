#include "analyzer/costs/history_counter.h"

#include <algorithm>

#include "analyzer/replay/window.h"
#include "shared/checkpoint/checkpoint.h"
#include "shared/metrics/sample_weight.h"

namespace tinyprof::analyzer {

HistoryCounter::HistoryCounter(const Window& window) : window_(window), has_start_(window.has_start()) {}

std::optional<HistoryCounter::Result> HistoryCounter::take() {
  if (!first_ns_) return std::nullopt;
  return Result{std::move(history_).state(), origin_ns_, *first_ns_, last_ns_,
                has_start_ ? std::optional(std::move(heap_)) : std::nullopt};
}

// A checkpoint has the history of all blocks from the start.
Consumer::Interests HistoryCounter::interests() const {
  return {.heap = true, .past = has_start_ || window_.block_size || window_.scope ? Past::window : Past::sums};
}

void HistoryCounter::other(const ledger::Event& event, bool in_window) {
  if (!is_closed_) reach(event.time_ns, in_window);
  is_plain_ = window_.whole() && ledger_->sample_bytes() == 0;
}

void HistoryCounter::resumed(const Resumption& resumption) {
  if (is_closed_ || !resumption.in_window) return;
  reach(resumption.time_ns, true);
  // The checkpoint's history is of all blocks, so with a filter nothing is known of the time before it.
  if (resumption.has_sums && resumption.heap != nullptr) {
    history_ = ledger::StackHistory(resumption.heap->history);
    history_.extend(last_ns_);
    first_ns_ = ledger_->start_ns;
  } else {
    first_ns_ = resumption.time_ns;
  }
}

void HistoryCounter::end(const ReplayResult& ledger) {
  if (!is_closed_) reach(ledger.end_ns, false);
}

void HistoryCounter::calls_changed(const CallChanges& calls) {
  if (is_closed_) return;
  if (!is_plain_) return Consumer::calls_changed(calls);
  reach(calls.time_ns, calls.in_window);
  for (const CallChange& change : calls.changes) {
    const uint64_t sign = change.frees ? -uint64_t{1} : 1;
    history_.add(change.block.stack, static_cast<int64_t>(sign * change.block.len));
  }
}

void HistoryCounter::heap_changed(const BlockChange& change) {
  if (is_closed_) return;
  reach(change.event.time_ns, change.in_window);
  const auto add = [this](const Block* block, uint64_t sign) {
    if (block == nullptr || !counts(*block)) return;
    const uint64_t bytes = sign * ledger::weighted_bytes(block->len, ledger_->sample_bytes());
    history_.add(block->stack, static_cast<int64_t>(bytes));
    live_bytes_ += bytes;
  };
  add(change.before, -uint64_t{1});
  if (change.key != 0) add(change.after, 1);
  if (has_start_ && first_ns_) heap_.set_now(live_bytes_);
}

// What happens before the window is put at its start, so that a short window of a long run has all the steps.
void HistoryCounter::reach(uint64_t time_ns, bool in_window) {
  if (!first_ns_) {
    if (!in_window) return;
    first_ns_ = time_ns;
    if (has_start_) origin_ns_ = time_ns;
  }
  last_ns_ = std::max(last_ns_, time_ns);
  history_.extend(last_ns_ - origin_ns_);
  if (has_start_) heap_.set(last_ns_, live_bytes_);
}

bool HistoryCounter::counts(const Block& block) {
  if (block.in_window || !has_start_ || window_.scope) return block.in_window;
  if (const auto& size = window_.block_size; size && (block.len < size->least || block.len > size->most)) return false;
  if (window_.thread_patterns.empty()) return true;
  while (thread_counts_.size() <= block.thread) {
    const ThreadName& name = ledger_->threads[static_cast<uint32_t>(thread_counts_.size())].name;
    thread_counts_.push_back(window_.picks_thread(name));
  }
  return thread_counts_[block.thread];
}

}  // namespace tinyprof::analyzer
