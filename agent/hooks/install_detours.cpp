#include "agent/hooks/install_detours.h"

#include <algorithm>

#include "agent/arch/arch.h"
#include "agent/base/image.h"
#include "agent/base/imports.h"
#include "agent/hooks/frame_registry_hooks.h"
#include "agent/hooks/install.h"
#include "agent/patch/detours.h"
#include "agent/patch/patches.h"
#include "agent/patch/redirect.h"
#include "agent/providers/allocator_libraries.h"
#include "agent/providers/hook_table.h"
#include "agent/providers/linked_allocator.h"

namespace tinyprof::agent {
namespace {

constexpr char annotation_entry[] = "tinyprof_annotate_v1";
constexpr unsigned max_hooks = static_cast<unsigned>(Hook::count);

Patches detour_patches;
Patches entry_point_patches;  // In libraries that may be unloaded.
Patches linked_patches;       // In the executable.
Patches replacement_patches;
uint64_t detoured[max_hooks];  // The trampoline of each function; 0 if it has no detour.
uint64_t detoured_entry_points[max_hooked_functions];
Redirection redirections[max_hooks + frame_registry_hook_count];
unsigned redirection_count = 0;

uint64_t hook_address(unsigned index) { return reinterpret_cast<uint64_t>(heap_hooks()[index].hook); }

// Points the allocator's own GOT entries at the hooks. They are found by name, as an entry may be unbound, or bound to
// the executable's PLT.
void plan_own_got_entries(const ElfImage& allocator) {
  const ElfImage executable(executable_map());
  allocator.for_each_got_entry([&](uint64_t* entry, const char* name) {
    for (unsigned index = 0; index < heap_hooks().size(); ++index) {
      if (detoured[index] == 0 || !equal(name, heap_hooks()[index].symbol) || executable.definition(name) != nullptr)
        continue;
      const uint64_t hook = hook_address(index);
      detour_patches.plan(allocator, reinterpret_cast<uint64_t>(entry), &hook, sizeof hook);
    }
  });
}

void plan_detours() {
  const ElfImage allocator(provider_of(0));
  if (real.own_malloc) return;
  for (unsigned index = 0; index < heap_hooks().size(); ++index) {
    if (provider_of(index) != allocator.map()) continue;
    const HookEntry& entry = heap_hooks()[index];
    detoured[index] =
        plan_detour(allocator, *allocator.definition(entry.symbol), entry.hook, allocator.extent(), detour_patches);
  }
  plan_own_got_entries(allocator);
}

bool is_linked_in(const HookedFunction& function) { return function.library == executable_map(); }
bool is_in_library(const HookedFunction& function) { return function.library != nullptr && !is_linked_in(function); }

// Returns false if one of the chosen functions cannot be given a detour.
bool plan_entry_point_detours(bool (*is_chosen)(const HookedFunction&), Patches& patches) {
  bool whole = true;
  for (const HookedFunction& function : found_functions()) {
    if (!is_chosen(function)) continue;
    const auto* thunk = reinterpret_cast<const void*>(thunk_of(function));
    const uint64_t detour = plan_detour(ElfImage(function.library), function.symbol, thunk, {}, patches);
    detoured_entry_points[&function - hooked_functions] = detour;
    whole &= detour != 0;
  }
  return whole;
}

bool apply_entry_point_detours(bool (*is_chosen)(const HookedFunction&), Patches& patches) {
  if (!patches.apply()) return false;
  for (HookedFunction& function : found_functions()) {
    const uint64_t detour = detoured_entry_points[&function - hooked_functions];
    if (is_chosen(function) && detour != 0) function.next = detour;
  }
  return true;
}

// A library's function that has no detour is redirected instead.
void plan_library_detours() { plan_entry_point_detours(is_in_library, entry_point_patches); }

void install_library_detours(bool has_stubs) {
  if (!has_stubs || !apply_entry_point_detours(is_in_library, entry_point_patches)) entry_point_patches.drop_plan();
}

void leave_linked_allocator_unhooked() {
  linked_patches.drop_plan();
  forget_entry_points(executable_map());
}

// The executable calls its functions directly, so each needs a detour. With only some, the figures would be wrong.
bool plan_linked_detours() {
  if (find_linked_entry_points() && plan_entry_point_detours(is_linked_in, linked_patches)) return true;
  leave_linked_allocator_unhooked();
  return false;
}

void install_linked_detours(bool has_stubs) {
  if (!has_stubs || !apply_entry_point_detours(is_linked_in, linked_patches)) return leave_linked_allocator_unhooked();
  real.linked_allocator = ElfImage(executable_map()).extent();
  image.has_linked_allocator = true;
  if (image.blind_spot == protocol::BlindSpot::own_allocator) image.blind_spot = protocol::BlindSpot::none;
}

bool plan_replacements(std::span<const HookEntry> entries) {
  const ElfImage libc(libc_map());
  for (const HookEntry& entry : entries) {
    const Elf64_Sym* symbol = libc.definition(entry.symbol);
    if (symbol == nullptr) return false;
    const uint64_t function = libc.bias() + symbol->st_value;
    const Jump jump = jump_from(function, reinterpret_cast<uint64_t>(entry.hook));
    if (jump.address + jump.size > function + symbol->st_size) return false;
    replacement_patches.plan(libc, jump.address, jump.code, jump.size);
  }
  return true;
}

// The loader has left these weak references at 0.
void replace_annotation_entries(const ElfImage& module, uint64_t from, uint64_t to) {
  module.for_each_got_entry([&](uint64_t* entry, const char* name) {
    if (*entry == from && equal(name, annotation_entry)) overwrite(module, entry, &to, sizeof to);
  });
}

void redirect_modules(uint64_t old_annotations, uint64_t new_annotations) {
  const std::span<const Redirection> chosen(redirections, redirection_count);
  const bool late = loaded_late();
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) {
    if (map == agent_map()) continue;
    const ElfImage module(map);
    if (late) replace_annotation_entries(module, old_annotations, new_annotations);
    if (chosen.empty()) continue;
    bool provides = is_frame_registry(map);
    for (unsigned index = 0; index < heap_hooks().size(); ++index) {
      provides |= provider_of(index) == map && detoured[index] == 0;
    }
    if (provides) redirect_symbols(module, chosen);
    redirect_got_entries(module, chosen);
    if (map->l_addr == loader_state().r_ldbase) redirect_saved_pointers(module, chosen);
  }
}

// For the functions that have no detour: the C++ library's operators, whose saved pointers still lead to malloc.
void choose_redirections(bool to_hooks) {
  redirection_count = 0;
  for (unsigned index = 0; index < heap_hooks().size(); ++index) {
    if (provider_of(index) == nullptr || detoured[index] != 0) continue;
    Redirection& redirection = redirections[redirection_count++] = {real.addresses[index], hook_address(index)};
    if (!to_hooks) std::swap(redirection.from, redirection.to);
  }
  find_frame_registry();
  add_frame_registry_redirections(redirections, redirection_count, to_hooks);
}

uint64_t annotations() { return ElfImage(agent_map()).address_of(annotation_entry); }

}  // namespace

uint64_t plan_hooks(std::span<const uint64_t> resume_addresses) {
  std::ranges::fill(detoured, 0);
  forget_planned_detours();
  // An agent that was preloaded has been the program's malloc from the start.
  if (loaded_late()) {
    find_real_functions();
    plan_detours();
  }
  find_all_entry_points();
  if (loaded_late()) {
    plan_library_detours();
    plan_linked_detours();
  }
  if (!plan_replacements(page_replacements) || !plan_replacements(process_replacements))
    replacement_patches.drop_plan();
  const uint64_t place =
      std::max({detour_patches.conflicting_pc(resume_addresses), entry_point_patches.conflicting_pc(resume_addresses),
                linked_patches.conflicting_pc(resume_addresses), replacement_patches.conflicting_pc(resume_addresses)});
  if (place != 0) drop_planned_hooks();
  return place;
}

void drop_planned_hooks() {
  detour_patches.drop_plan();
  entry_point_patches.drop_plan();
  linked_patches.drop_plan();
  replacement_patches.drop_plan();
}

bool install_planned_hooks() {
  const bool has_stubs = write_detours();
  if (loaded_late()) {
    install_library_detours(has_stubs);
    install_linked_detours(has_stubs);
  }
  if (!has_stubs || !detour_patches.apply()) {
    detour_patches.drop_plan();
    std::ranges::fill(detoured, 0);
  }
  bool whole = true;
  for (unsigned index = 0; index < heap_hooks().size(); ++index) {
    if (detoured[index] != 0) real.addresses[index] = detoured[index];
    whole &= detoured[index] != 0 || provider_of(index) != provider_of(0);
  }
  choose_redirections(true);
  redirect_modules(0, annotations());
  install_entry_point_hooks();
  real.libc_replaced = replacement_patches.apply();
  if (!real.libc_replaced) set_blind_spot(protocol::BlindSpot::patching_refused);
  return whole || !loaded_late() || real.own_malloc;
}

void hook_linked_allocator() {
  if (real.own_malloc && plan_linked_detours()) install_linked_detours(write_detours());
}

bool remove_hooks(bool loader_idle) {
  const bool pages_restored = replacement_patches.undo();
  const bool restored = detour_patches.undo() && pages_restored;
  if (!loaded_late()) return restored;
  if (!linked_patches.undo() || !loader_idle) return false;
  choose_redirections(false);
  redirect_modules(annotations(), 0);
  redirect_all_entry_points(false);
  return entry_point_patches.undo() && restored;
}

}  // namespace tinyprof::agent
