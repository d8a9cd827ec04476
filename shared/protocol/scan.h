// What the agent keeps in its own memory for a scan, which reads it from outside.
#pragma once

#include <cstdint>

namespace tinyprof::protocol {

// In each thread's thread-local storage, at RingHeader::thread_facts_offset from its thread pointer.
struct ThreadFacts {
  // The alternate signal stack. The kernel may hold the only other pointer to it.
  uint64_t signal_stack = 0;
  uint64_t signal_stack_bytes = 0;
  // The calls of realloc and the page operations that have begun and whose record is not written yet. Meanwhile the
  // program's pointers may lie in memory that the collector takes to be free.
  uint32_t moves_under_way = 0;

  [[nodiscard]] bool is_on_signal_stack(uint64_t address) const { return address - signal_stack < signal_stack_bytes; }
};

// The thread that ends the process, as it was when it called `exit` or `_exit`. The frames below that lie over those of
// functions that have returned, such as `main`, whose old pointers show through every slot that has not been written.
struct ExitFrame {
  uint64_t stack_pointer = 0;
  uint64_t thread_pointer = 0;
  uint64_t registers[32] = {};  // Those that a call preserves. The rest are 0.
  uint8_t may_be_on_fiber = 1;  // The stack could not be unwound to the thread's first frame.
};

}  // namespace tinyprof::protocol
