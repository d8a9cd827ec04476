// For tests (TINYPROF_CHECK_UNWINDER): compares every stack with libunwind's, and counts those that differ.
#pragma once

#include "agent/unwind/unwinder.h"

namespace tinyprof::agent {

// Opens libunwind, privately. Only from the constructor, where the loader may be called.
void load_libunwind();

// For the stack that `unwinder` has just taken on this thread.
void check_stack(const Unwinder& unwinder);

}  // namespace tinyprof::agent
