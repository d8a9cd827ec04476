// Detours: a jump at the entry of each of the allocator's functions, and a trampoline to call the original through. A
// running program has saved pointers to malloc and free where nobody can find them: in the loader, on the heap, in
// registers. This catches them all, and changes none.
#pragma once

#include <cstdint>

#include "agent/elf/elf_image.h"
#include "agent/patch/patches.h"

namespace tinyprof::agent {

void forget_planned_detours();

// Plans the jump from `symbol` to `hook`. Gives the address at which the function can then still be called, or 0 if its
// first instructions cannot be moved, or no memory for code can be had near it. Direct calls from within `own_code` go
// on without the hook.
uint64_t plan_detour(const ElfImage& allocator, const Elf64_Sym& symbol, const void* hook, Range own_code,
                     Patches& patches);

// Writes the code that the planned jumps lead to. It is never unmapped, as a thread may be executing it at the detach.
bool write_detours();

}  // namespace tinyprof::agent
