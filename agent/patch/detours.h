// Detours: a jump at a function's entry, and a trampoline to call the original through. That catches direct calls, and
// those through pointers that a running program has saved where nobody can find them.
#pragma once

#include <cstdint>

#include "agent/elf/elf_image.h"
#include "agent/patch/patches.h"
#include "agent/patch/redirect.h"
#include "shared/protocol/detours.h"

namespace tinyprof::agent {

struct DetourTarget {
  uint64_t hook;
  Range own_code = {};  // Direct calls from here go on without the hook.
  uint32_t number = 0;  // Without `own_code`, the hook finds this at detour_number_offset from its stack pointer.
};

// Writes the code that the jump will lead to, and plans the jump. Gives the address at which the function can then
// still be called, or 0 if its code is not what the runner saw, or no memory for code can be had near it. That memory
// is never unmapped, as a thread may be executing it at the detach.
uint64_t plan_detour(const ElfImage& module, const protocol::MovedStart& start, const DetourTarget& target,
                     Overwriter& memory, Patches& patches);

// For a module that has been unloaded.
void forget_detours(Range module);

}  // namespace tinyprof::agent
