// Tests an address before it is read, so that a bad pointer never crashes the program.
#pragma once

#include <cstdint>

namespace tinyprof::agent {

// Whether a word at this address can be read, by asking the kernel. Where a seccomp filter forbids that, it is true
// only within the calling thread's stack.
bool is_readable(uint64_t address);

}  // namespace tinyprof::agent
