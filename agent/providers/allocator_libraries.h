// Finds the functions of entry_points.h in the libraries that have them, and gives each a thunk to be called through.
// Only under the loader's lock, or while no other thread runs.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "agent/elf/elf_image.h"
#include "shared/protocol/entry_points.h"

namespace tinyprof::agent {

// A function keeps its index in `hooked_functions` for as long as its library is loaded: the program may have saved the
// thunk's address.
struct HookedFunction {
  const link_map* library;  // Null if this element is unused.
  protocol::EntryKind kind;
  bool is_built_in;  // Found by the runner; see built_in_allocators.h.
  uint32_t pool;     // The Annotation::allocator of a pool's function.
  uint64_t address;
  uint64_t next;  // What the hook calls: `address`, or the trampoline of a detour.

  [[nodiscard]] bool is_detoured() const { return next != address; }
};
inline constexpr unsigned max_hooked_functions = 512;
extern constinit HookedFunction hooked_functions[max_hooked_functions];

// The elements in use, with perhaps some unused ones among them.
std::span<HookedFunction> found_functions();
uint64_t thunk_of(const HookedFunction& function);
// The function of a thunk; any other address as it is. A symbol may still lead to its thunk, from the start or from an
// attach that could not take it back.
uint64_t function_behind(uint64_t address);
// Of several names for one function, the first counts. Null if there is no room.
HookedFunction* add_function(const link_map* module, uint64_t address, protocol::EntryKind kind);

// Changes nothing in the module. True if it is an allocator. Functions that the hooks of hook_table.h serve are left
// out.
bool find_entry_points(const ElfImage& module);
// For an attach: libraries may have come and gone since the last one.
void find_all_entry_points();
void forget_entry_points(const link_map* unloaded);

bool is_allocator_library(uint64_t address);

// Points the library's dynamic symbols at the thunks. For a library that is not yet relocated.
void redirect_entry_points(const ElfImage& library);
// The same for all, and for every GOT entry that is bound; or back again. Functions with a detour are left alone.
void redirect_all_entry_points(bool to_thunks);

}  // namespace tinyprof::agent
