// The operation ids seen so far, held as ranges, and v3's rules for them.
#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <optional>

namespace tinyprof::analyzer {

class OperationIdSet {
 public:
  // Throws unless the id is new or continues the group of events just before it.
  void record(uint64_t id, uint64_t parent) {
    if (add(id)) {
      last_id_ = id;
      last_parent_ = parent;
    } else {
      check_group(id, parent);
    }
  }

  // A shortcut for a root whose id is_next, and which came after the `count - 1` ids above it.
  void record_next(uint64_t id, uint64_t count) {
    run_end_ = id + count;
    last_id_ = id;
    last_parent_ = 0;
  }
  [[nodiscard]] bool is_next(uint64_t id) const { return id == run_end_ && ahead_ == 0; }

  // Goes on from a checkpoint. Any lower id may be that of a call which was under way there.
  void resume(uint64_t next_id) {
    *this = {};
    unchecked_below_ = run_start_ = run_end_ = next_id;
  }

  // The lowest id that is missing between the lowest and the highest that were seen. Call it last.
  std::optional<uint64_t> first_gap();

 private:
  // Returns false if the id was seen before. Ids come nearly in order, and those that do stay out of the map.
  bool add(uint64_t id) {
    const uint64_t offset = id - run_end_;
    if (id < run_end_ || offset >= 63) return add_far(id);
    const uint64_t bit = uint64_t{1} << offset;
    if ((ahead_ & bit) != 0) return false;
    ahead_ |= bit;
    const int joined = std::countr_one(ahead_);
    run_end_ += joined;
    ahead_ >>= joined;
    return true;
  }
  bool add_far(uint64_t id);
  bool add_range(uint64_t start, uint64_t end);
  void retire_run();
  void check_group(uint64_t id, uint64_t parent) const;

  std::map<uint64_t, uint64_t> ranges_;  // From start to end, which is not included. All are below the run.
  uint64_t unchecked_below_ = 0;
  uint64_t run_start_ = 1;
  uint64_t run_end_ = 1;
  uint64_t ahead_ = 0;  // Bit i: run_end_ + i was seen.
  uint64_t last_id_ = 0;
  uint64_t last_parent_ = 0;
};

}  // namespace tinyprof::analyzer
