// Numbers the events of one ledger, and hands them to its writer in batches.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "shared/ledger/model/notes.h"
#include "shared/ledger/model/sink.h"

namespace tinyprof::runner {

class EventStream {
 public:
  explicit EventStream(ledger::Sink& sink) : sink_(sink) {}

  // The time of the events from here on.
  void set_time(uint64_t time_ns) { time_ns_ = time_ns; }
  [[nodiscard]] uint64_t time_ns() const { return time_ns_; }
  [[nodiscard]] uint64_t last_seq() const { return seq_; }

  // The caller fills in the rest, before it adds another. An event that `wraps` stands for two.
  [[gnu::always_inline]] ledger::Event& add(ledger::Kind kind, bool wraps = false) {
    if (next_ == end_) [[unlikely]] {
      make_room();
    }
    seq_ += wraps ? 2 : 1;
    return *next_++ = {.seq = seq_, .time_ns = time_ns_, .kind = kind, .wraps = wraps};
  }
  // Gives the event that was just added a detail.
  ledger::Detail& detail_of(ledger::Event& event) {
    ledger::Detail& detail = details_.emplace_back();
    event.detail = &detail;
    return detail;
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
  void make_room();

  ledger::Event* next_ = nullptr;
  ledger::Event* end_ = nullptr;
  uint64_t seq_ = 0;
  uint64_t time_ns_ = 0;
  std::vector<ledger::Event> batch_;
  std::deque<ledger::Detail> details_;
  ledger::Sink& sink_;
};

inline void EventStream::send() {
  ledger::Event* const first = batch_.data();
  ledger::Event* const last = std::exchange(next_, first);
  if (last != first) sink_.events({first, last});
  details_.clear();
}

// Most images have few events. The largest batch still fits the first-level cache.
inline void EventStream::make_room() {
  send();
  batch_.resize(std::clamp<size_t>(2 * batch_.size(), 16, 128));
  next_ = batch_.data();
  end_ = next_ + batch_.size();
}

}  // namespace tinyprof::runner
