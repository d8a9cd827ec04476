#include "shared/ledger/packed/slice.h"

#include <algorithm>
#include <cassert>

namespace tinyprof::ledger::packed {

void Slice::add(NewFrames frames) {
  parts_.emplace_back(FrameRange{frames_.size(), frames.size()});
  frames_.insert(frames_.end(), frames.begin(), frames.end());
}

void Slice::add(std::span<const Event> events) {
  if (parts_.size() == committed_parts_ || !std::holds_alternative<EventRange>(parts_.back()))
    parts_.emplace_back(EventRange{events_.size(), 0});
  std::get<EventRange>(parts_.back()).count += events.size();
  for (const Event& event : events) {
    size_t bytes = sizeof event;
    Event& copy = events_.emplace_back(event);
    if (const Detail* detail = event.detail) {
      copy.detail = &details_.emplace_back(*detail);
      bytes += sizeof *detail + detail->label.size() + detail->scope.size() + detail->note.json.size();
    }
    event_items_ += bytes / sizeof(CompactCall);
  }
}

CompactCall* Slice::room_for_calls() {
  if (!calls_) calls_ = std::make_unique_for_overwrite<CompactCall[]>(full_items + most_calls_at_once + prefetch_calls);
  return calls_.get() + call_count_;
}

void Slice::add(const CallRun& run) {
  assert(call_count_ + run.calls.size() <= full_items + most_calls_at_once);
  CompactCall* const room = room_for_calls();
  if (run.calls.data() != room) std::ranges::copy(run.calls, room);
  parts_.emplace_back(CallRun{run.seq, run.operation_id, run.time_ns, {room, run.calls.size()}});
  call_count_ += run.calls.size();
}

void Slice::clear() {
  parts_.clear();
  frames_.clear();
  events_.clear();
  details_.clear();
  committed_parts_ = call_count_ = event_items_ = 0;
}

}  // namespace tinyprof::ledger::packed
