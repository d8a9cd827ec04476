// Finds the function that each hook forwards to, and the module that provides it.
#pragma once

#include <link.h>

#include <span>

#include "agent/elf/elf_image.h"
#include "agent/providers/hook_table.h"

namespace tinyprof::agent {

struct HookEntry {
  const char* hook;
  const char* symbol;
};

// The hooks are defined in later folders, each with a signature of its own. Only their addresses are needed here.
#define TINYPROF_DECLARE(id, symbol) [[gnu::visibility("hidden")]] extern const char code_of_##id[] asm("hook_" #id);
TINYPROF_FORWARDING_HOOKS(TINYPROF_DECLARE)
TINYPROF_PAGE_REPLACEMENTS(TINYPROF_DECLARE)
TINYPROF_PROCESS_REPLACEMENTS(TINYPROF_DECLARE)
TINYPROF_FILE_REPLACEMENTS(TINYPROF_DECLARE)
#define TINYPROF_ENTRY(id, symbol) {code_of_##id, symbol},
inline constexpr HookEntry forwarding[] = {TINYPROF_FORWARDING_HOOKS(TINYPROF_ENTRY)};
inline constexpr HookEntry page_replacements[] = {TINYPROF_PAGE_REPLACEMENTS(TINYPROF_ENTRY)};
inline constexpr HookEntry process_replacements[] = {TINYPROF_PROCESS_REPLACEMENTS(TINYPROF_ENTRY)};
inline constexpr HookEntry file_replacements[] = {TINYPROF_FILE_REPLACEMENTS(TINYPROF_ENTRY)};

constexpr unsigned index_of(Hook hook) { return static_cast<unsigned>(hook); }
inline constexpr unsigned first_operator = index_of(Hook::new_plain);
inline constexpr unsigned first_derived_operator = index_of(Hook::new_nothrow);
inline constexpr unsigned first_extension = index_of(Hook::mallocx);
inline constexpr unsigned heap_hook_count = index_of(Hook::wait);
constexpr bool is_operator(unsigned index) { return index >= first_operator && index < first_extension; }

inline std::span<const HookEntry> heap_hooks() { return {forwarding, heap_hook_count}; }

// The module that defines each function, in the order of Hook.
extern const link_map* providers[std::size(forwarding)];
// The same, but null for a function that is to be left alone.
const link_map* provider_of(unsigned heap_hook);
const link_map* libc_map();
// libpthread, if it is loaded and has functions of its own, as it did before glibc 2.34. Some repeat libc's.
const link_map* thread_library_map();

// Whether the agent came by dlopen, as in an attach. Nothing is then bound to what it exports.
bool loaded_late();

// Finds what each hook forwards to, and what keeps the heap from being seen.
void find_real_functions();

// If the module is the first C++ library, and is loaded after the start, redirects its operators to the hooks.
void adopt_cxx_library(const ElfImage& module);
void forget_cxx_library(const link_map* unloaded);

// True if the module has become thread_library_map(). That is unloaded only if the dlopen that brought it fails.
bool adopt_thread_library(const ElfImage& module);
void forget_thread_library(const link_map* unloaded);

}  // namespace tinyprof::agent
