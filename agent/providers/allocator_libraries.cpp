#include "agent/providers/allocator_libraries.h"

#include <algorithm>

#include "agent/arch/arch.h"
#include "agent/patch/redirect.h"
#include "agent/providers/hook_table.h"
#include "agent/providers/real_functions.h"

namespace tinyprof::agent {

constinit HookedFunction hooked_functions[max_hooked_functions] = {};

namespace {

struct AllocatorLibrary {
  const link_map* map;
  Range extent;
};
constinit AllocatorLibrary allocator_libraries[16] = {};
unsigned functions_used = 0;
Redirection thunk_redirections[max_hooked_functions];  // Too large for a hook's stack.

AllocatorLibrary* find_library(const link_map* map) {
  AllocatorLibrary* library = std::ranges::find(allocator_libraries, map, &AllocatorLibrary::map);
  return library == std::end(allocator_libraries) ? nullptr : library;
}

// The executable calls its own functions directly, so changing its symbols would achieve nothing.
bool is_allocator(const ElfImage& module) {
  const link_map* map = module.map();
  if (map == executable_map() || map == libc_map() || map == agent_map()) return false;
  return map == provider_of(0) || std::ranges::any_of(protocol::allocator_signs, [&](const char* sign) {
           return module.definition(sign) != nullptr;
         });
}

// After an attach, those hooks see calls through saved pointers only in the library that serves malloc.
bool has_standard_hook(uint64_t address) {
  for (unsigned index = 0; index < heap_hooks().size(); ++index) {
    if (real.addresses[index] != address || provider_of(index) == nullptr) continue;
    if (provider_of(index) == provider_of(0) || !loaded_late()) return true;
  }
  return false;
}

// `library` is null for all.
std::span<const Redirection> redirections_of(const link_map* library, bool to_thunks) {
  unsigned count = 0;
  for (const HookedFunction& function : found_functions()) {
    if (function.library == nullptr || function.is_detoured()) continue;
    if (library != nullptr && function.library != library) continue;
    Redirection& redirection = thunk_redirections[count++] = {function.address, thunk_of(function)};
    if (!to_thunks) std::swap(redirection.from, redirection.to);
  }
  return {thunk_redirections, count};
}

}  // namespace

std::span<HookedFunction> found_functions() { return {hooked_functions, functions_used}; }

uint64_t thunk_of(const HookedFunction& function) { return entry_point_thunk(&function - hooked_functions); }

uint64_t function_behind(uint64_t address) {
  const uint64_t number = entry_point_number(address);
  return number < functions_used ? hooked_functions[number].address : address;
}

HookedFunction* add_function(const link_map* module, uint64_t address, protocol::EntryKind kind) {
  const std::span<HookedFunction> found = found_functions();
  auto place = std::ranges::find(found, address, &HookedFunction::address);
  if (place != found.end() && place->library != nullptr) return &*place;
  if (place == found.end()) place = std::ranges::find(found, uint64_t{0}, &HookedFunction::address);
  if (place == found.end() && functions_used == max_hooked_functions) return nullptr;
  HookedFunction& function = place != found.end() ? *place : hooked_functions[functions_used++];
  function = {module, kind, false, 0, address, address};
  return &function;
}

bool find_entry_points(const ElfImage& module) {
  if (!is_allocator(module)) return false;
  AllocatorLibrary* library = find_library(module.map());
  if (library == nullptr) library = find_library(nullptr);
  if (library == nullptr) return false;
  *library = {module.map(), module.extent()};
  protocol::each_entry_point([&](const protocol::EntryKind& kind, const char* name) {
    const Elf64_Sym* symbol = module.definition(name);
    if (symbol == nullptr || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) return;
    const uint64_t address = function_behind(module.bias() + symbol->st_value);
    // With no room left it stays unhooked, and the runner reports it if its heap grows.
    if (library->extent.contains(address) && !has_standard_hook(address)) add_function(module.map(), address, kind);
  });
  return true;
}

void find_all_entry_points() {
  if (functions_used != 0) std::ranges::fill(allocator_libraries, AllocatorLibrary{});
  for (HookedFunction& function : found_functions()) {
    // The detours of a preloaded agent stay for good.
    if (!function.is_built_in || loaded_late()) function.library = nullptr;
  }
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) find_entry_points(ElfImage(map));
  for (HookedFunction& function : found_functions()) {
    if (function.library != nullptr) continue;
    // It has gone, or a standard hook serves it by now. In that case its thunk must still lead to it.
    if (!is_allocator_library(function.address)) function = {};
    function.next = function.address;
  }
}

void forget_entry_points(const link_map* unloaded) {
  if (functions_used == 0 || unloaded == nullptr) return;
  if (AllocatorLibrary* library = find_library(unloaded)) *library = {};
  for (HookedFunction& function : found_functions()) {
    if (function.library == unloaded) function = {};
  }
}

bool is_allocator_library(uint64_t address) {
  return std::ranges::any_of(allocator_libraries,
                             [=](const AllocatorLibrary& library) { return library.extent.contains(address); });
}

void redirect_entry_points(const ElfImage& library) { redirect_symbols(library, redirections_of(library.map(), true)); }

void redirect_all_entry_points(bool to_thunks) {
  const std::span<const Redirection> redirections = redirections_of(nullptr, to_thunks);
  if (redirections.empty()) return;
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) {
    if (map == agent_map()) continue;
    const ElfImage module(map);
    if (find_library(map) != nullptr) redirect_symbols(module, redirections);
    redirect_got_entries(module, redirections);
  }
}

}  // namespace tinyprof::agent
