// For tests (TINYPROF_CHECK_UNWINDER): compares every stack with libunwind's, and counts those that differ.
#pragma once

#include "agent/unwind/unwinder.h"

namespace tinyprof::agent {

// Opens libunwind, privately. Only from the constructor, where the loader may be called.
void load_libunwind(char** environment);

inline constexpr int libunwind_frames = protocol::max_stack_depth + 16;
inline constexpr uint64_t libunwind_scratch_bytes = libunwind_frames * sizeof(uint64_t);

// For the stack that `unwinder` has just taken on this thread.
void check_stack(const Unwinder& unwinder, void* scratch);

}  // namespace tinyprof::agent
