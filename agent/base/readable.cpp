#include "agent/base/readable.h"

#include <cerrno>

#include "agent/base/imports.h"
#include "agent/base/process.h"

namespace tinyprof::agent {

using arch::page_size;

Range used_part_of_stack() {
  const auto here = arch::page_floor(reinterpret_cast<uint64_t>(__builtin_frame_address(0)));
  // The kernel maps nothing this close below the first thread's stack, which ends with the name of the program.
  constexpr uint64_t main_stack_reach = 128 << 20;
  const uint64_t main_end = arch::page_ceil(auxiliary_value(AT_EXECFN));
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

bool is_readable(uint64_t address) {
  if (address < page_size) return false;
  // The kernel copies the mask in before it looks at the first argument, which is invalid, so nothing changes.
  const long result = guarded_syscall<Syscall::test_address>(address);
  if (result == -EINVAL || result == -EFAULT) return result == -EINVAL;
  const Range stack = used_part_of_stack();
  return stack.contains(address) && stack.contains(address + sizeof(uint64_t) - 1);
}

}  // namespace tinyprof::agent
