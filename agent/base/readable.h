// Tests an address before it is read, so that a bad pointer never crashes the program.
#pragma once

#include <cstdint>

#include "agent/base/process.h"

namespace tinyprof::agent {

// Whether a word at this address can be read, by asking the kernel. Where a seccomp filter forbids that, it is true
// only within the calling thread's stack.
bool is_readable(uint64_t address);

// From the caller's frame to the outermost. Empty on a fiber's stack or a signal stack.
Range used_part_of_stack();

}  // namespace tinyprof::agent
