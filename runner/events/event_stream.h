// Numbers the events of one ledger, and hands them to its writer in batches.
#pragma once

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "shared/ledger/model/notes.h"
#include "shared/ledger/model/sink.h"

namespace tinyprof::runner {

// A batch has either whole events or compact calls. The other kind then finds no room, and so ends it.
class EventStream {
 public:
  explicit EventStream(ledger::Sink& sink) : sink_(sink) {}

  // The time of the events from here on.
  void set_time(uint64_t time_ns) {
    if (time_ns != time_ns_) send_calls();
    time_ns_ = time_ns;
  }
  [[nodiscard]] uint64_t time_ns() const { return time_ns_; }
  [[nodiscard]] uint64_t last_seq() const { return seq_; }

  // The caller fills in the rest, before it adds another. An event that `wraps` stands for two.
  ledger::Event& add(ledger::Kind kind, bool wraps = false) {
    if (next_event_ == events_end_) make_room_for_events();
    seq_ += wraps ? 2 : 1;
    return *next_event_++ = {.seq = seq_, .time_ns = time_ns_, .kind = kind, .wraps = wraps};
  }
  // Gives the event that was just added a detail.
  ledger::Detail& detail_of(ledger::Event& event) {
    ledger::Detail& detail = details_.emplace_back();
    event.detail = &detail;
    return detail;
  }

  // Since the last call, every operation id before this one must have gone to an event. A remap is followed by
  // add_old_block.
  [[gnu::always_inline]] void add(const ledger::CompactCall& call, uint64_t operation_id) {
    if (next_call_ >= calls_end_) [[unlikely]] {
      make_room_for_calls(operation_id);
    }
    *next_call_++ = call;
    seq_ += 1 + call.shape.wrapped_events();
  }
  void add_old_block(uint64_t address, uint64_t len) { *next_call_++ = {address, len, 0, 0, 0, {}}; }
  // For when that is not certain.
  void expect_operation(uint64_t id) {
    if (id - run_.operation_id != seq_ + 1 - run_.seq) send_calls();
  }

  void add_note(ledger::Note note) { detail_of(add(ledger::Kind::snapshot)).note = std::move(note); }
  template <class Typed>
  void note(const Typed& typed) {
    add_note(ledger::to_note(typed));
  }

  // Hands over the events so far.
  void send();
  [[nodiscard]] ledger::Sink& sink() const { return sink_; }

 private:
  void send_calls();
  void make_room_for_events();
  void make_room_for_calls(uint64_t operation_id);

  ledger::CompactCall* next_call_ = nullptr;
  ledger::CompactCall* calls_end_ = nullptr;  // One entry before the end, which is left for an old block.
  ledger::Event* next_event_ = nullptr;
  ledger::Event* events_end_ = nullptr;
  uint64_t seq_ = 0;
  uint64_t time_ns_ = 0;
  ledger::CallRun run_;
  std::vector<ledger::CompactCall> calls_;
  std::vector<ledger::Event> events_;
  std::deque<ledger::Detail> details_;
  ledger::Sink& sink_;
};

}  // namespace tinyprof::runner
