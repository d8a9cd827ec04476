// Leads the allocator's own entry points into the hooks. A running program has saved pointers to malloc and free
// where nobody can find them: in the loader, on the heap, in registers. This catches them all, and changes none.
#pragma once

#include <cstdint>

#include "agent/attach/patches.h"
#include "agent/link/elf_image.h"

namespace tinyprof::agent {

// Starts over, for the library that serves malloc. False if no memory for code can be had near it.
bool open_detours(const ElfImage& allocator);

// Plans the jump from `symbol` to `hook`. Gives the address at which the function can then still be called, or 0 if its
// first instructions cannot be moved.
uint64_t plan_detour(const ElfImage& allocator, const Elf64_Sym& symbol, const void* hook, Patches& patches);

// Writes the code that the planned jumps lead to. It stays for good, as a thread may stand in it at the detach.
bool write_detours();

}  // namespace tinyprof::agent
