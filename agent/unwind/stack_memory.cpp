#include "agent/unwind/stack_memory.h"

#include <algorithm>
#include <cerrno>

#include "agent/image.h"
#include "agent/link/imports.h"
#include "agent/seccomp.h"

namespace tinyprof::agent {

using channel::page_size;

namespace {

// From here to the outermost frame. Empty on a fiber's stack or a signal stack.
Range used_part_of_stack() {
  const auto here = channel::page_floor(reinterpret_cast<uint64_t>(__builtin_frame_address(0)));
  // The kernel maps nothing this close below the first thread's stack, which ends with the name of the program.
  constexpr uint64_t main_stack_reach = 128 << 20;
  const uint64_t main_end = channel::page_ceil(auxiliary_value(AT_EXECFN));
  if (main_end - here < main_stack_reach) return {here, main_end - here};

  // glibc puts its record of a thread at the top of the thread's stack, and keeps the stack's start and size in it.
  constexpr unsigned record_words = 256;
  const auto* record = static_cast<const uint64_t*>(__builtin_thread_pointer());
  for (unsigned index = 0; index + 1 < record_words; ++index) {
    const Range stack{record[index], record[index + 1]};
    const uint64_t end = stack.start + stack.size;
    if (stack.contains(here) && end - reinterpret_cast<uint64_t>(record) < 2 * page_size) return {here, end - here};
  }
  return {};
}

}  // namespace

bool is_readable(uint64_t address) {
  if (address < page_size) return false;
  // The kernel copies the mask in before it looks at the first argument, which is invalid, so nothing changes.
  const long result = guarded_syscall<Syscall::test_address>(address);
  if (result == -EINVAL || result == -EFAULT) return result == -EINVAL;
  const Range stack = used_part_of_stack();
  return stack.contains(address) && stack.contains(address + sizeof(uint64_t) - 1);
}

bool StackMemory::learn(uint64_t address) {
  constexpr uint64_t word_tail = sizeof(uint64_t) - 1;
  constexpr uint64_t largest_gap = 256 << 10;  // Beyond this, the address is taken to be on another stack.
  if (!is_readable(address)) {
    if (!may_call(Syscall::test_address)) note_seccomp_loss();
    return false;
  }
  uint64_t low = channel::page_floor(address);
  uint64_t high = channel::page_ceil(address + sizeof(uint64_t));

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
