#include "agent/unwind/stack_memory.h"

#include <algorithm>

#include "agent/base/image.h"
#include "agent/base/readable.h"
#include "agent/base/seccomp.h"

namespace tinyprof::agent {

using arch::page_size;

bool StackMemory::read_above(uint64_t sp, uint64_t address, uint64_t& value) {
  constexpr uint64_t largest_frame = 128 << 10;
  if (address % sizeof value != 0 || address - sp > largest_frame) return false;
  if (!own_stack_.contains(sp)) own_stack_ = used_part_of_stack();
  if (own_stack_.contains(sp)) return own_stack_.contains(address) && read(address, value);
  // The end of a fiber's stack is unknown, and what lies beyond it may be unmapped at any time: nothing is remembered.
  for (uint64_t page = arch::page_ceil(sp); page <= address; page += page_size) {
    if (!is_readable(page)) return false;
  }
  value = *reinterpret_cast<const uint64_t*>(address);
  return true;
}

bool StackMemory::learn(uint64_t address) {
  constexpr uint64_t word_tail = sizeof(uint64_t) - 1;
  constexpr uint64_t largest_gap = 256 << 10;  // Beyond this, the address is taken to be on another stack.
  if (!is_readable(address)) {
    if (!may_call(Syscall::test_address)) note_seccomp_loss();
    return false;
  }
  uint64_t low = arch::page_floor(address);
  uint64_t high = arch::page_ceil(address + sizeof(uint64_t));

  const uint64_t known_high = known_.start + known_.size + word_tail;
  uint64_t gap = std::min(high, known_high);
  const uint64_t gap_end = std::max(low, known_.start);
  if (known_.size != 0 && gap + largest_gap >= gap_end) {
    while (gap < gap_end && is_readable(gap)) gap += page_size;
    if (gap >= gap_end) {
      low = std::min(low, known_.start);
      high = std::max(high, known_high);
    }
  }
  known_ = {low, high - low - word_tail};
  return true;
}

}  // namespace tinyprof::agent
