#include "agent/unwind/known_stacks.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

namespace tinyprof::agent {

bool KnownStacks::resume() {
  if (forget_) forget_all();
  credit_ = most_credit / 4;
  return true;
}

void KnownStacks::forget_all() {
  memset(guesses_, 0, sizeof guesses_);
  memset(by_hash_, 0, sizeof by_hash_);
  used_ = entry_words;
  count_ = 0;
  forget_ = false;
}

bool KnownStacks::Entry::is(const Entry& other) const {
  if (pc != other.pc || sp != other.sp || bp != other.bp || count != other.count) return false;
  uint64_t different = 0;
  for (uint32_t index = 0; index < count; ++index) different |= checks()[index] ^ other.checks()[index];
  return different == 0;
}

// Puts the entry together at the end of the arena. Null if the stack does not fit one.
const KnownStacks::Entry* KnownStacks::compose(const Unwinder& unwinder) {
  const Unwinder::Frame* start = unwinder.start();
  if (start == nullptr || start->checks > max_checks || (start->needs_bp && start->at.bp == 0)) return nullptr;
  uint64_t* const checks = arena_ + used_ + entry_words;
  uint64_t hash = start->at.pc << 16 ^ start->at.sp;
  uint64_t too_large = 0;
  for (uint32_t index = 0; index < start->checks; ++index) {
    const Unwinder::Check& check = unwinder.check(start->checks - 1 - index);
    const uint64_t distance = reinterpret_cast<uint64_t>(check.word) - start->at.sp;
    too_large |= (distance & ~(uint64_t{0xffff} << 3)) | check.value >> 48;
    checks[index] = check.value << 16 | distance >> 3;
    hash = std::rotl(hash, 7) ^ checks[index];
  }
  if (too_large != 0) return nullptr;
  uint32_t count = start->checks;
  for (; count != 0 && count < check_group; ++count) checks[count] = checks[count - 1];
  return new (arena_ + used_) Entry{start->at.pc,
                                    start->at.sp,
                                    start->needs_bp ? start->at.bp : 0,
                                    static_cast<uint16_t>(count),
                                    static_cast<uint16_t>(protocol::known_stack | count_),
                                    static_cast<uint32_t>(hash * odd >> 32)};
}

uint32_t KnownStacks::learn(const Unwinder& unwinder) {
  if (credit_ == most_credit) pause_length_ = first_pause;
  if ((credit_ -= cost_of_miss) < 0) pause_ = pause_length_ = std::min(2 * pause_length_, longest_pause);
  if (used_ > arena_words) forget_all();
  const Entry* entry = compose(unwinder);
  previous_ = entry != nullptr ? entry->hash : 0;
  if (entry == nullptr) return 0;
  uint16_t& offset = by_hash_[entry->hash >> (32 - table_bits)];
  const bool is_new = !entry->is(entry_at(offset));
  if (is_new) offset = static_cast<uint16_t>(used_);
  guesses_[guess_] = offset;
  if (!is_new) return 0;
  used_ += entry_words + entry->count;
  return count_++ == 0 ? protocol::first_stack_to_know : protocol::stack_to_know;
}

bool KnownStacks::guessed(const Unwinder& unwinder) {
  const Entry* entry = compose(unwinder);
  return entry != nullptr && entry->is(entry_at(guesses_[guess_]));
}

}  // namespace tinyprof::agent
