// The stacks that a thread keeps coming back to, so that it can name one by a number and walk nothing.
//
// A known stack is stored as its innermost registers, and every stack word that unwinding from there read. If those
// words are the same now, a walk would find the same frames. The stack to try is guessed from the start and from the
// stack before, since a loop makes its calls in the same order. Where the guesses are poor, as in a recursive descent,
// they pause for a while.
#pragma once

#include <cstdint>

#include "agent/unwind/unwinder.h"
#include "shared/protocol/records.h"

namespace tinyprof::agent {

// Starts as zeroed memory, followed by reset().
class KnownStacks {
 public:
  void reset() {
    pause_ = pause_length_ = first_pause;
    forget_ = true;
  }

  // Counts a call. While this is false, the cache is paused, and find() and learn() must not be called.
  [[gnu::always_inline]] bool in_use() { return pause_ == 0 || (--pause_ == 0 && resume()); }

  // The record's `keep` for the stack that starts here: protocol::known_stack and its number. 0 if it is not known.
  [[gnu::always_inline]] uint32_t find(const FrameRegisters& at) {
    guess_ = static_cast<uint32_t>(((at.pc << 16 ^ at.sp ^ previous_) * odd) >> (64 - table_bits));
    const Entry& entry = entry_at(guesses_[guess_]);
    if (entry.pc != at.pc || entry.sp != at.sp || (entry.bp != 0 && entry.bp != at.bp)) return 0;
    // Inside out, as a walk goes: a word is read only if those before it say that it is there.
    const auto* stack = reinterpret_cast<const uint64_t*>(at.sp);
    const auto group_holds = [stack](const uint64_t* checks) {
#pragma GCC unroll 8
      for (uint32_t index = 0; index < check_group; ++index) {
        if (stack[static_cast<uint16_t>(checks[index])] != checks[index] >> 16) [[unlikely]]
          return false;
      }
      return true;
    };
    const uint64_t* const last = entry.checks() + entry.count - check_group;  // It may overlap the one before.
    for (const uint64_t* group = entry.checks(); group < last; group += check_group) {
      if (!group_holds(group)) return 0;
    }
    if (entry.count != 0 && !group_holds(last)) return 0;
    previous_ = entry.hash;
    credit_ += credit_ < most_credit ? 1 : 0;
    return entry.keep;
  }

  // After a find() that failed, with the stack that the unwinder then took. Gives the bits to add to `keep`.
  uint32_t learn(const Unwinder& unwinder);
  // Whether the last find() tried the stack that the unwinder has taken.
  bool guessed(const Unwinder& unwinder);

 private:
  // Followed by its checks. Each is a word's value, above 16 bits that hold its distance from `sp`, in words.
  struct Entry {
    uint64_t pc;
    uint64_t sp;
    uint64_t bp;  // 0 if no frame depends on it.
    uint16_t count;
    uint16_t keep;
    uint32_t hash;

    [[nodiscard]] const uint64_t* checks() const { return reinterpret_cast<const uint64_t*>(this + 1); }
    [[nodiscard]] bool is(const Entry& other) const;
  };

  static constexpr uint64_t odd = 0x9e3779b97f4a7c15;
  static constexpr unsigned table_bits = 12;
  static constexpr uint32_t entry_words = sizeof(Entry) / sizeof(uint64_t);
  static constexpr uint32_t arena_words = entry_words * protocol::max_known_stacks;
  static constexpr uint32_t max_checks = 64;
  // Checks are made in groups, as the end of a loop is often mispredicted. An entry repeats its last to fill one.
  static constexpr uint32_t check_group = 4;
  static constexpr uint32_t first_pause = 1024;  // A thread that makes few calls touches none of the tables.
  static constexpr uint32_t longest_pause = 64 << 10;
  static constexpr int32_t most_credit = 2048;
  static constexpr int32_t cost_of_miss = 2;  // In hits.

  [[nodiscard]] const Entry& entry_at(uint16_t offset) const {
    return *reinterpret_cast<const Entry*>(arena_ + offset);
  }
  const Entry* compose(const Unwinder& unwinder);
  bool resume();
  void forget_all();

  uint32_t pause_;  // Calls left.
  uint32_t pause_length_;
  int32_t credit_;
  uint32_t previous_;  // The hash of the stack before.
  uint32_t guess_;
  uint32_t used_;  // Words of the arena. The first entry is empty, and matches nothing.
  uint32_t count_;
  bool forget_;
  uint16_t guesses_[1 << table_bits];  // Both hold offsets in the arena.
  uint16_t by_hash_[1 << table_bits];
  uint64_t arena_[arena_words + 2 * (entry_words + max_checks)];  // With room for the last entry, and to compose one.
};

}  // namespace tinyprof::agent
