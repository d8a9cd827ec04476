// The producer's end of one ring.
#pragma once

#include <algorithm>
#include <cstdint>

#include "shared/protocol/layout.h"
#include "shared/protocol/records.h"

namespace tinyprof::agent {

inline bool collector_is_alive(const protocol::Control& control) {
  const uint32_t owner = control.collector.load(std::memory_order_relaxed);
  return owner != 0 && (owner & FUTEX_OWNER_DIED) == 0;
}

class RingWriter {
 public:
  void open(protocol::Control* control, protocol::RingHeader* ring, uint32_t bytes, uint32_t slot) {
    control_ = control;
    ring_ = ring;
    slot_ = slot;
    image_key_ = ring->image_key;
    capacity_ = protocol::ring_words(bytes);
    next_ = limit_ = protocol::words_of(ring);
    head_ = newest_stamp_ = 0;
    gone_ = false;
  }

  // Room for one record; waits if the ring is full. Null if the collector or the ring is gone.
  [[gnu::always_inline]] uint64_t* reserve(uint32_t words) {
    if (next_ + words > limit_ && !make_room(words)) [[unlikely]]
      return nullptr;
    arch::prefetch_for_write(next_ + prefetch_words);
    return next_;
  }

  [[gnu::always_inline]] void commit(uint32_t words, uint64_t stamp) {
    std::atomic_signal_fence(std::memory_order_seq_cst);  // recover() takes what `head_` covers to be whole.
    next_ += words;
    head_ += words;
    newest_stamp_ = std::max(newest_stamp_, stamp);
    ring_->newest_stamp.store(newest_stamp_, std::memory_order_release);
    ring_->head.store(head_, std::memory_order_release);
    stay_watched();
  }

  // See RingHeader::hold.
  void hold(uint64_t stamp) {
    ring_->hold.store(stamp);
    stay_watched();
  }

  // After a signal handler has jumped out of any of the calls here. `stamp` is a new one.
  void recover(uint64_t stamp) {
    next_ = limit_ = protocol::words_of(ring_) + head_ % capacity_;
    commit(0, stamp);
    hold(0);
  }

  // Waits until the collector has dealt with every record: for about this long at most, not counting its scans and
  // downloads.
  void await_collector(uint64_t milliseconds) {
    for (uint64_t waited = 0; waited < milliseconds && !has_room(capacity_) && sleep_until_room(capacity_);) {
      if (control_->scanned_image.load() == 0 && control_->fetching.load() == 0) waited += sleep_milliseconds;
    }
  }

  // A scan takes records too, so an empty ring does not mean that it is over.
  void await_scan() {
    while (control_->scanned_image.load() == image_key_ && is_usable()) {
      ring_->waiting.store(1);  // Ordered before the next load; the collector does the reverse.
      if (control_->scanned_image.load() == image_key_)
        protocol::sleep_on(ring_->waiting, sleep_milliseconds * 1'000'000);
    }
  }

  [[nodiscard]] protocol::RingHeader* ring() const { return ring_; }

 private:
  // Only a bound: the collector wakes the writer sooner, unless it has died.
  static constexpr long sleep_milliseconds = 200;
  static constexpr unsigned spins_per_sleep = 1 << 22;
  static constexpr unsigned prefetch_words = 64;

  [[nodiscard]] uint64_t used() const { return head_ - ring_->tail.load(); }
  [[nodiscard]] bool has_room(uint64_t words) const { return used() <= capacity_ - words; }

  // Needs no fence after the store before it: the collector looks at a ring again well after it has cleared the flag.
  [[gnu::always_inline]] void stay_watched() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (ring_->watched.load(std::memory_order_relaxed) == 0) [[unlikely]]
      ask_to_be_watched();
  }

  [[gnu::noinline]] void ask_to_be_watched() {
    if (!is_usable()) return;
    ring_->watched.store(1);
    control_->offer(slot_);
  }

  // The collector empties a slot when its image has ended, and may then give it to another.
  bool is_usable() {
    if (gone_ || !collector_is_alive(*control_)) return false;
    if (ring_->image_key == image_key_) return true;
    gone_ = true;
    limit_ = next_;
    control_->refuse(protocol::Refusal::ring_gone);
    return false;
  }

  // Sleeps once. False if the collector or the ring is gone.
  bool sleep_until_room(uint64_t words) {
    if (!is_usable()) return false;
    ring_->head.store(head_, std::memory_order_release);  // In case the program has written over it.
    ring_->waiting.store(1);  // Ordered before the load of `tail`; the collector does the reverse.
    ask_to_be_watched();
    protocol::wake(control_->doorbell);
    if (has_room(words) || protocol::sleep_on(ring_->waiting, sleep_milliseconds * 1'000'000)) return true;
    // A seccomp filter forbids sleeping. Spin instead: the collector also polls without being woken.
    for (unsigned spin = 0; spin < spins_per_sleep && !has_room(words); ++spin) arch::relax();
    return true;
  }

  bool wait_for_room(uint64_t words) {
    while (!has_room(words)) {
      if (!sleep_until_room(words)) return false;
    }
    return true;
  }

  // Runs about eight times for each pass through the ring.
  [[gnu::noinline]] bool make_room(uint32_t words) {
    if (!is_usable()) return false;
    uint64_t* const start = protocol::words_of(ring_);
    uint64_t to_end = start + capacity_ - next_;
    if (to_end < words) {
      if (!wait_for_room(to_end)) return false;
      if (to_end != 0) *next_ = static_cast<uint64_t>(protocol::Type::padding);
      commit(static_cast<uint32_t>(to_end), 0);
      next_ = limit_ = start;
      to_end = capacity_;
    }
    const uint64_t stretch = std::min(to_end, std::max<uint64_t>(words, capacity_ / 8));
    if (!has_room(capacity_ / 2)) protocol::wake(control_->doorbell);
    if (!wait_for_room(stretch)) return false;
    limit_ = next_ + stretch;
    return true;
  }

  uint64_t* next_;
  uint64_t* limit_;  // Words before this are known to be free.
  uint64_t head_;
  uint64_t newest_stamp_;
  protocol::RingHeader* ring_;
  protocol::Control* control_;
  uint64_t capacity_;
  uint32_t slot_;
  uint32_t image_key_;
  bool gone_;
};

}  // namespace tinyprof::agent
