// A row of small functions, each of which calls tinyprof_serve_entry_point with its own number.
#pragma once

#include <unwind.h>

#include <cstdint>

#include "agent/arch/x86_64/frame.h"

extern "C" [[gnu::visibility("hidden")]] const char tinyprof_entry_point_thunks[];
extern "C" [[gnu::visibility("hidden")]] const char tinyprof_register_saving_thunk[];

namespace tinyprof::agent {

inline constexpr uint64_t thunk_size = 16;

inline uint64_t entry_point_thunk(uint64_t number) {
  return reinterpret_cast<uint64_t>(tinyprof_entry_point_thunks) + number * thunk_size;
}
// Beyond the last if the address is no thunk's.
inline uint64_t entry_point_number(uint64_t address) { return (address - entry_point_thunk(0)) / thunk_size; }

// One thunk for any function. It takes the number from the red zone, at this offset from the stack pointer. It leaves
// every register as the function itself leaves it, and needs no aligned stack.
inline uint64_t register_saving_thunk() { return reinterpret_cast<uint64_t>(tinyprof_register_saving_thunk); }
inline constexpr int detour_number_offset = -16;

// `arguments` are the six that registers hold.
extern "C" uint64_t tinyprof_serve_entry_point(unsigned number, const uint64_t* arguments, const HookFrame* hook);
// The same for the thunk that saves registers, which follow the arguments. The function must be called as below.
extern "C" void tinyprof_serve_saving_registers(unsigned number, const uint64_t* registers, const HookFrame* hook);
// Passes those registers, and a copy of these words for the arguments on the stack. The results go into `registers`.
extern "C" uint64_t tinyprof_call_with_registers(uint64_t function, const uint64_t* registers, const void* stack,
                                                 uint64_t words);
// The thunks' personality routine, which the C++ runtime calls for an exception that passes one.
extern "C" _Unwind_Reason_Code tinyprof_unwind_entry_point(int version, _Unwind_Action actions);

}  // namespace tinyprof::agent
