// Puts the records of one image's rings into one order, by their stamps.
//
// A round first notes the newest stamp of any ring, and only then looks for new rings and records. Whatever led to a
// record up to that stamp, such as the allocation of a block that it frees, was committed before, and so is seen.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "runner/rings/ring_reader.h"

namespace tinyprof::runner {

class Merge {
 public:
  // Gives the ring's number. It may have up to `room` bytes.
  uint32_t add(protocol::RingHeader* ring, uint64_t room = protocol::slot_bytes);
  // For a ring that its writer has offered again.
  void watch(uint32_t ring);
  void watch_all();

  // A round is look(), add() and watch() for the offers, open(), next() until it gives null, and release(). If it
  // stops sooner, the record that next() gave last comes again in the next round.
  void look();
  // `ended`: the process is gone, so no call is under way.
  void open(uint64_t now_ns, bool ended);
  [[gnu::always_inline]] const Record* next() {
    if (current_ == nullptr || !current_->advance()) [[unlikely]] {
      current_ = nullptr;
      return choose();
    }
    const Record& record = current_->record();
    return record.stamp <= bound_ && record.head.type != protocol::Type::page ? &record : choose();
  }
  // After next() has given a record. See RingReader::take_known_calls.
  [[gnu::always_inline]] uint64_t take_known_calls(uint64_t most, auto take) {
    return current_->take_known_calls(bound_, most, take);
  }
  void release();
  // After that: whether every record that was there has been taken.
  [[nodiscard]] bool is_drained() const;
  // For those that wait for something other than room.
  void wake_writers() const;
  // After a round. A round costs time only for the rings that are watched.
  void unwatch_idle_rings(uint64_t now_ns);
  [[nodiscard]] bool is_idle() const { return watched_.empty(); }

  // These two are as in RingReader.
  [[nodiscard]] uint64_t backlog_words() const;
  [[nodiscard]] bool is_nearly_full() const;

  [[nodiscard]] const std::deque<RingReader>& rings() const { return rings_; }
  [[nodiscard]] uint64_t lost() const;

 private:
  struct Waiting {
    uint64_t stamp;
    RingReader* ring;
    bool operator<(const Waiting& other) const { return stamp > other.stamp; }
  };

  const Record* choose();
  void offer(RingReader& ring);
  RingReader* exchange_earliest(Waiting other);
  RingReader* earlier_move(const Record& mapping);
  uint64_t earliest_hold(uint64_t now_ns);

  RingReader* current_ = nullptr;
  uint64_t bound_ = 0;         // The current ring goes on up to this stamp.
  uint64_t horizon_ = 0;       // The round does.
  std::vector<Waiting> heap_;  // The other rings that have a record, earliest first.
  size_t moves_offered_ = 0;   // Those of them whose record is an mremap.
  std::deque<RingReader> rings_;
  std::vector<RingReader*> watched_;
  uint64_t hold_ = 0;
  uint64_t hold_since_ns_ = 0;
};

}  // namespace tinyprof::runner
