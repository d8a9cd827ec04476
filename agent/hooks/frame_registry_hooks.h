// Hooks on libgcc's __register_frame and its kin. They are not exported, as programs test for these functions: libgcc's
// own symbols, and the GOT entries that are bound to them, are pointed at the hooks.
#pragma once

#include "agent/elf/elf_image.h"
#include "agent/patch/redirect.h"

namespace tinyprof::agent {

inline constexpr unsigned frame_registry_hook_count = 6;

// Looks among the loaded modules.
void find_frame_registry();
[[nodiscard]] bool is_frame_registry(const link_map* map);
// Appends to a list that has room for frame_registry_hook_count more.
void add_frame_registry_redirections(Redirection* list, unsigned& count, bool to_hooks);

// For a library that has just been mapped, and to which nothing is bound yet.
void hook_if_frame_registry(const ElfImage& library);
void forget_frame_registry(const link_map* unloaded);

}  // namespace tinyprof::agent
