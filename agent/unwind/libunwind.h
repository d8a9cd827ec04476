// libunwind as a second opinion. It takes every stack for `--unwinder libunwind`. For tests (TINYPROF_CHECK_UNWINDER)
// it is compared with every stack of the agent's own, and those that differ are counted.
#pragma once

#include "agent/unwind/unwinder.h"

namespace tinyprof::agent {

// Opens libunwind, privately. Only from the constructor, where the loader may be called.
void load_libunwind(char** environment, bool takes_stacks);

inline constexpr int libunwind_frames = protocol::max_stack_depth + 16;
inline constexpr uint64_t libunwind_scratch_bytes = libunwind_frames * sizeof(uint64_t);

// As Unwinder::capture, which it falls back on if the library could not be opened.
uint32_t capture_with_libunwind(Unwinder& unwinder, const HookFrame* hook, void* scratch);

}  // namespace tinyprof::agent
