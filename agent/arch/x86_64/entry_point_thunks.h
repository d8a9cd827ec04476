// A row of small functions, each of which calls tinyprof_serve_entry_point with its own number.
#pragma once

#include <unwind.h>

#include <cstdint>

#include "agent/arch/x86_64/frame.h"

extern "C" [[gnu::visibility("hidden")]] const char tinyprof_entry_point_thunks[];

namespace tinyprof::agent {

inline constexpr uint64_t thunk_size = 16;

inline uint64_t entry_point_thunk(uint64_t number) {
  return reinterpret_cast<uint64_t>(tinyprof_entry_point_thunks) + number * thunk_size;
}
// Beyond the last if the address is no thunk's.
inline uint64_t entry_point_number(uint64_t address) { return (address - entry_point_thunk(0)) / thunk_size; }

// `arguments` are the six that registers hold.
extern "C" uint64_t tinyprof_serve_entry_point(unsigned number, const uint64_t* arguments, const HookFrame* hook);
// The thunks' personality routine, which the C++ runtime calls for an exception that passes one.
extern "C" _Unwind_Reason_Code tinyprof_unwind_entry_point(int version, _Unwind_Action actions);

}  // namespace tinyprof::agent
