#include "agent/providers/built_in_allocators.h"

#include <algorithm>

#include "agent/arch/arch.h"
#include "agent/base/image.h"
#include "agent/patch/detours.h"
#include "agent/providers/allocator_libraries.h"
#include "agent/providers/real_functions.h"
#include "agent/transport/detour_sets.h"

namespace tinyprof::agent {
namespace {

using protocol::MovedStart;
using protocol::PlannedDetour;

Patches built_in_patches;
std::atomic<uint32_t> allocators{0};

const link_map* module_with(uint64_t bias) {
  const link_map* map = executable_map();
  while (map != nullptr && map->l_addr != bias) map = map->l_next;
  return map;
}

// Until the jumps are written nothing calls these functions' thunks, unless a library's symbol leads to one. That
// works through the trampoline too.
bool plan_set(const ElfImage& module, std::span<const PlannedDetour> detours, uint32_t pool, bool has_run) {
  Overwriter memory;
  for (const PlannedDetour& detour : detours) {
    HookedFunction* function = add_function(module.map(), detour.start.function, detour.kind);
    if (function == nullptr) return false;
    // A running program may have saved a pointer to the function, or would keep one to the thunk after the detach.
    if (detour.start.patch == MovedStart::symbols && (has_run || loaded_late())) return false;
    if (detour.start.patch == MovedStart::symbols) continue;
    const DetourTarget target{.hook = detour.saves_registers ? register_saving_thunk() : thunk_of(*function),
                              .number = static_cast<uint32_t>(function - hooked_functions)};
    const uint64_t trampoline = plan_detour(module, detour.start, target, memory, built_in_patches);
    if (trampoline == 0) return false;
    function->next = trampoline;
    function->pool = pool;
    function->is_built_in = true;
  }
  return true;
}

void redirect_to_thunk(const ElfImage& module, const PlannedDetour& detour) {
  HookedFunction* function = add_function(module.map(), detour.start.function, detour.kind);
  function->is_built_in = true;
  const Redirection redirection[] = {{function->address, thunk_of(*function)}};
  redirect_symbols(module, redirection);
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) {
    if (map != agent_map()) redirect_got_entries(ElfImage(map), redirection);
    if (is_loader(map)) redirect_saved_pointers(ElfImage(map), redirection);
  }
}

// What the hook of one of the executable's exported functions calls. 0 if it has none.
uint64_t next_of_executables(Hook hook) {
  const uint64_t address = function_behind(ElfImage(executable_map()).address_of(forwarding[index_of(hook)].symbol));
  const std::span<HookedFunction> functions = found_functions();
  const auto function = std::ranges::find(functions, address, &HookedFunction::address);
  return function != functions.end() && function->library != nullptr ? function->next : 0;
}

void adopt_executables_malloc() {
  if (next_of_executables(Hook::malloc) == 0) return;
  image.has_built_in_malloc = true;
  if (image.blind_spot == protocol::BlindSpot::own_allocator) image.blind_spot = protocol::BlindSpot::none;
  if (!real.operators_call_own_malloc) return;
  for (const Hook hook : {Hook::malloc, Hook::aligned_alloc, Hook::free}) {
    const uint64_t next = real.under_operators[index_of(hook)] = next_of_executables(hook);
    const bool is_defined = ElfImage(executable_map()).definition(forwarding[index_of(hook)].symbol) != nullptr;
    if (is_defined && next == 0) return;
  }
  real.operators = Operators::standard;
}

void hook_set(std::span<const PlannedDetour> detours, bool has_run) {
  const PlannedDetour& first = detours.front();
  const link_map* map = module_with(first.module_bias);
  // An attach may find an agent that was preloaded, whose detours stay for good.
  const auto is_known = [&](const DetourSet& set) {
    return set.module != nullptr && set.message.first_function == first.start.function;
  };
  DetourSet* set = map == nullptr || std::ranges::any_of(detour_sets(), is_known) ? nullptr : add_detour_set();
  if (set == nullptr) return;
  const ElfImage module(map);
  const uint32_t pool = protocol::is_pools(first.kind.effect) ? take_allocator_number() : 0;
  const bool installed = plan_set(module, detours, pool, has_run) && built_in_patches.apply();
  built_in_patches.drop_plan();
  *set = {map, module.extent(), {.pool = pool, .first_function = first.start.function, .installed = installed}};
  if (!installed) return;
  for (const PlannedDetour& detour : detours) {
    if (detour.start.patch == MovedStart::symbols) redirect_to_thunk(module, detour);
  }
  if (map == executable_map() && pool == 0) adopt_executables_malloc();
}

}  // namespace

void hook_built_in_allocators(std::span<const PlannedDetour> detours, bool has_run) {
  for (auto first = detours.begin(); first != detours.end();) {
    const auto end = std::ranges::find(first + 1, detours.end(), true, &PlannedDetour::begins_set);
    hook_set({first, end}, has_run);
    first = end;
  }
}

bool unhook_built_in_allocators() {
  if (!built_in_patches.undo()) return false;
  for (DetourSet& set : detour_sets()) set.module = nullptr;
  return true;
}

void forget_built_in_allocators(const link_map* unloaded) {
  for (DetourSet& set : detour_sets()) {
    if (set.module != unloaded || unloaded == nullptr) continue;
    built_in_patches.forget(set.extent);
    forget_detours(set.extent);
    set = {};
  }
}

uint32_t take_allocator_number() { return ++allocators; }

}  // namespace tinyprof::agent
