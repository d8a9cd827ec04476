#include "agent/hooks/install_detours.h"

#include <algorithm>

#include "agent/arch/arch.h"
#include "agent/base/image.h"
#include "agent/elf/module_lookup.h"
#include "agent/hooks/frame_registry_hooks.h"
#include "agent/hooks/install.h"
#include "agent/patch/detours.h"
#include "agent/patch/patches.h"
#include "agent/patch/redirect.h"
#include "agent/providers/allocator_libraries.h"
#include "agent/providers/built_in_allocators.h"
#include "agent/providers/hook_table.h"

namespace tinyprof::agent {
namespace {

constexpr char annotation_entry[] = "tinyprof_annotate_v1";
constexpr unsigned max_hooks = static_cast<unsigned>(Hook::count);

Patches detour_patches;
Patches entry_point_patches;  // In libraries that may be unloaded.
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

// The runner leaves out the functions whose start cannot be moved.
uint64_t plan_exported_detour(const link_map* library, uint64_t function, const DetourTarget& target,
                              const AttachPlan& plan, Overwriter& memory, Patches& patches) {
  const auto start = std::ranges::find(plan.starts, function, &protocol::MovedStart::function);
  return start == plan.starts.end() ? 0 : plan_detour(ElfImage(library), *start, target, memory, patches);
}

void plan_detours(const AttachPlan& plan) {
  if (real.own_malloc) return;
  const ElfImage allocator(provider_of(0));
  Overwriter memory;
  for (unsigned index = 0; index < heap_hooks().size(); ++index) {
    if (provider_of(index) != allocator.map()) continue;
    const auto plan_with = [&](Range own_code) {
      return plan_exported_detour(allocator.map(), real.addresses[index], {hook_address(index), own_code}, plan, memory,
                                  detour_patches);
    };
    detoured[index] = plan_with(allocator.extent());
    // An operator that begins with a call, as in jemalloc 5.2, cannot tell the allocator's own calls of it. It has
    // none.
    if (detoured[index] == 0 && is_operator(index)) detoured[index] = plan_with({});
  }
  plan_own_got_entries(allocator);
}

// A library's function that has no detour is redirected instead.
void plan_library_detours(const AttachPlan& plan) {
  Overwriter memory;
  for (const HookedFunction& function : found_functions()) {
    detoured_entry_points[&function - hooked_functions] =
        function.library == nullptr ? 0
                                    : plan_exported_detour(function.library, function.address, {thunk_of(function)},
                                                           plan, memory, entry_point_patches);
  }
}

void install_library_detours() {
  if (!entry_point_patches.apply()) return;
  for (HookedFunction& function : found_functions()) {
    if (const uint64_t detour = detoured_entry_points[&function - hooked_functions]) function.next = detour;
  }
}

uint64_t conflict_with_built_in_detours(const AttachPlan& plan) {
  for (const protocol::PlannedDetour& detour : plan.detours) {
    const Range jump{detour.start.jump_address(), protocol::detour_jump_size};
    if (const uint64_t pc = resume_address_inside(jump, plan.resume_addresses)) return pc;
  }
  return 0;
}

bool plan_replacements(const link_map* library, std::span<const HookEntry> entries) {
  if (library == nullptr) return true;
  const ElfImage libc(library);
  for (const HookEntry& entry : entries) {
    const Elf64_Sym* symbol = libc.definition(entry.symbol);
    if (symbol == nullptr) continue;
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
    if (is_loader(map)) redirect_saved_pointers(module, chosen);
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

uint64_t plan_hooks(const AttachPlan& plan) {
  std::ranges::fill(detoured, 0);
  // An agent that was preloaded has been the program's malloc from the start.
  if (loaded_late()) {
    find_real_functions();
    plan_detours(plan);
  }
  find_all_entry_points();
  if (loaded_late()) plan_library_detours(plan);
  if (!plan_replacements(libc_map(), page_replacements) || !plan_replacements(libc_map(), process_replacements) ||
      !plan_replacements(thread_library_map(), process_replacements)) {
    replacement_patches.drop_plan();
  }
  const std::span<const uint64_t> resume_addresses = plan.resume_addresses;
  const uint64_t place =
      std::max({detour_patches.conflicting_pc(resume_addresses), entry_point_patches.conflicting_pc(resume_addresses),
                conflict_with_built_in_detours(plan), replacement_patches.conflicting_pc(resume_addresses)});
  if (place != 0) drop_planned_hooks();
  return place;
}

void drop_planned_hooks() {
  detour_patches.drop_plan();
  entry_point_patches.drop_plan();
  replacement_patches.drop_plan();
}

bool install_planned_hooks(const AttachPlan& plan) {
  if (loaded_late()) install_library_detours();
  hook_built_in_allocators(plan.detours, true);
  if (!detour_patches.apply()) std::ranges::fill(detoured, 0);
  bool whole = true;
  for (unsigned index = 0; index < heap_hooks().size(); ++index) {
    if (detoured[index] != 0) real.addresses[index] = detoured[index];
    whole &= detoured[index] != 0 || provider_of(index) != provider_of(0);
  }
  choose_redirections(true);
  redirect_modules(0, annotations());
  install_entry_point_hooks();
  // The loader's calls of such a malloc, which tell of libraries that come and go, are not seen.
  if (real.own_malloc && !image.has_built_in_malloc) remove_unloadable_modules();
  real.libc_replaced = replacement_patches.apply();
  if (!real.libc_replaced) set_blind_spot(protocol::BlindSpot::patching_refused);
  return whole || !loaded_late() || real.own_malloc;
}

bool remove_hooks(bool loader_idle) {
  const bool pages_restored = replacement_patches.undo();
  const bool restored = detour_patches.undo() && pages_restored;
  if (!loaded_late()) return restored;
  if (!loader_idle || !unhook_built_in_allocators()) return false;
  choose_redirections(false);
  redirect_modules(annotations(), 0);
  redirect_all_entry_points(false);
  return entry_point_patches.undo() && restored;
}

}  // namespace tinyprof::agent
