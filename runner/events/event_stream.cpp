#include "runner/events/event_stream.h"

#include <algorithm>

namespace tinyprof::runner {

void EventStream::send_calls() {
  if (next_call_ == nullptr) return;
  run_.calls = {calls_.data(), std::exchange(next_call_, nullptr)};
  calls_end_ = nullptr;
  sink_.calls(run_);
}

void EventStream::send() {
  send_calls();
  if (next_event_ == nullptr) return;
  events_end_ = nullptr;
  sink_.events({events_.data(), std::exchange(next_event_, nullptr)});
  details_.clear();
}

// Most images have few events, so a batch grows only once it has been full. The largest still fits the first-level
// cache.
void EventStream::make_room_for_events() {
  const bool was_full = next_event_ != nullptr;
  send();
  events_.resize(std::clamp<size_t>(events_.size() * (was_full ? 2 : 1), 16, 128));
  next_event_ = events_.data();
  events_end_ = next_event_ + events_.size();
}

void EventStream::make_room_for_calls(uint64_t operation_id) {
  const bool was_full = next_call_ != nullptr;
  send();
  calls_.resize(std::clamp<size_t>(calls_.size() * (was_full ? 2 : 1), 16, 256));
  run_ = {seq_ + 1, operation_id, time_ns_, {}};
  next_call_ = calls_.data();
  calls_end_ = next_call_ + calls_.size() - 1;
}

}  // namespace tinyprof::runner
