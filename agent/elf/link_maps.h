// The loader's records of modules, read without its locks.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "agent/base/process.h"

namespace tinyprof::agent {

// The agent's entry in the loader's list, and the list's first: the executable. Walking the list is safe only while no
// other thread can be in dlopen or dlclose.
const link_map* agent_map();
const link_map* executable_map();
const link_map* loader_map();
bool is_loader(const link_map* map);

// How many modules the agent's tables have room for.
inline constexpr uint32_t max_modules = 4096;

// The rest reads words of glibc's link_map beyond the five that <link.h> shows.

// Whether this readable memory is a link_map, and not just a block of that size.
bool is_link_map(const link_map* map);
// 0 for the program's own; dlmopen makes others.
uint64_t namespace_of(const link_map* map);
// Empty until the loader has mapped the module, and under another libc.
Range mapped_range(const link_map* map);
// Null under another libc.
const Elf64_Phdr* program_headers_of(const link_map* map);

}  // namespace tinyprof::agent
