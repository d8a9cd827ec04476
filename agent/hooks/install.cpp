#include "agent/hooks/install.h"

#include <algorithm>
#include <initializer_list>
#include <iterator>

#include "agent/hooks/allocator_libraries.h"
#include "agent/hooks/table.h"
#include "agent/image.h"
#include "agent/link/imports.h"
#include "agent/link/redirect.h"
#include "agent/x86_64/jump.h"

// Only their addresses are used here.
#define TINYPROF_DECLARE(id, symbol) extern "C" [[gnu::visibility("hidden")]] const char hook_##id[];
TINYPROF_FORWARDING_HOOKS(TINYPROF_DECLARE)
TINYPROF_PAGE_REPLACEMENTS(TINYPROF_DECLARE)
TINYPROF_PROCESS_REPLACEMENTS(TINYPROF_DECLARE)
TINYPROF_FILE_REPLACEMENTS(TINYPROF_DECLARE)

namespace tinyprof::agent {

constinit RealFunctions real;

namespace {

using channel::BlindSpot;

using Entry = HookEntry;
#define TINYPROF_ENTRY(id, symbol) {hook_##id, symbol},
constexpr Entry forwarding[] = {TINYPROF_FORWARDING_HOOKS(TINYPROF_ENTRY)};
constexpr Entry page_replacements[] = {TINYPROF_PAGE_REPLACEMENTS(TINYPROF_ENTRY)};
constexpr Entry process_replacements[] = {TINYPROF_PROCESS_REPLACEMENTS(TINYPROF_ENTRY)};
constexpr Entry file_replacements[] = {TINYPROF_FILE_REPLACEMENTS(TINYPROF_ENTRY)};

constexpr unsigned index_of(Hook hook) { return static_cast<unsigned>(hook); }
constexpr unsigned first_operator = index_of(Hook::new_plain);
constexpr unsigned first_derived_operator = index_of(Hook::new_nothrow);
constexpr unsigned first_extension = index_of(Hook::mallocx);
constexpr unsigned heap_hook_count = index_of(Hook::wait);
constexpr bool is_operator(unsigned index) { return index >= first_operator && index < first_extension; }

const link_map* libc = nullptr;
const link_map* providers[std::size(forwarding)];
const link_map* late_cxx_library = nullptr;

bool is_cxx_library(const link_map* map) {
  const char* name = channel::base_name(map->l_name);
  return channel::starts_with(name, "libstdc++.so") || channel::starts_with(name, "libc++abi.so") ||
         channel::starts_with(name, "libc++.so");
}

bool has_sanitizer(const ElfImage& module) {
  for (const char* entry : {"__asan_init", "__tsan_init", "__msan_init", "__lsan_init", "__hwasan_init"}) {
    if (module.definition(entry) != nullptr) return true;
  }
  return false;
}

void take_definitions(const ElfImage& module) {
  for (unsigned index = 0; index < std::size(forwarding); ++index) {
    if (providers[index] != nullptr) continue;
    // Some libraries define a stand-in for an extension, to use if the allocator has none.
    if (index >= first_extension && index < heap_hook_count && module.map() != providers[0]) continue;
    real.addresses[index] = module.address_of(forwarding[index].symbol);
    if (real.addresses[index] != 0) providers[index] = module.map();
  }
  if (real.get_new_handler == 0) real.get_new_handler = module.address_of("_ZSt15get_new_handlerv");
}

void note_earlier_definitions(const ElfImage& module) {
  real.own_malloc |= module.definition("malloc") != nullptr;
  for (unsigned index = first_operator; index < first_extension; ++index) {
    if (module.definition(forwarding[index].symbol) != nullptr) real.operators = Operators::replaced;
  }
}

void classify_providers() {
  if (real.own_malloc) real.operators = Operators::replaced;
  for (unsigned index = first_operator; index < first_extension; ++index) {
    if (real.operators == Operators::standard && providers[index] != nullptr && !is_cxx_library(providers[index])) {
      real.operators = Operators::foreign;
    }
  }
  for (unsigned index = 0; index < heap_hook_count; ++index) {
    if (providers[index] == nullptr || providers[index] == libc) continue;
    if (is_operator(index) && real.operators != Operators::foreign) continue;
    for (Range& range : real.allocators) {
      if (range.size == 0) range = ElfImage(providers[index]).extent();
      if (range.contains(real.addresses[index])) break;
    }
  }
}

// An operator that no library defines yet must not be found in the agent: a plugin may bring its own.
void hide_unprovided_operators() {
  Redirection hidden[first_extension - first_operator];
  unsigned count = 0;
  const ElfImage agent(agent_map());
  for (unsigned index = first_operator; index < first_extension; ++index) {
    // The loader skips a symbol whose value is 0.
    if (providers[index] == nullptr)
      hidden[count++] = {reinterpret_cast<uint64_t>(forwarding[index].hook), agent.bias()};
  }
  if (count != 0) redirect_symbols(agent, {hidden, count});
}

// Points the GOT entries that are bound, and the symbols for those that will be, at the real functions again.
void withdraw_heap_hooks() {
  Redirection to_real[heap_hook_count];
  unsigned count = 0;
  for (unsigned index = 0; index < heap_hook_count; ++index) {
    if (providers[index] != nullptr)
      to_real[count++] = {reinterpret_cast<uint64_t>(forwarding[index].hook), real.addresses[index]};
  }
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) {
    if (map != agent_map()) redirect_got_entries(ElfImage(map), {to_real, count});
  }
  const ElfImage agent(agent_map());
  for (Redirection& redirection : std::span(to_real, count)) redirection.to = agent.bias();
  redirect_symbols(agent, {to_real, count});
}

// The fallback where libc's code may not be patched: redirects symbols and GOT entries, which misses libc's own calls.
void redirect_from_outside(std::span<const Entry> replacements) {
  const ElfImage module(libc);
  Redirection redirections[std::size(process_replacements)];
  unsigned count = 0;
  for (const Entry& entry : replacements) {
    if (const uint64_t function = module.address_of(entry.symbol))
      redirections[count++] = {function, reinterpret_cast<uint64_t>(entry.hook)};
  }
  redirect_symbols(module, {redirections, count});
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) {
    if (map != agent_map()) redirect_got_entries(ElfImage(map), {redirections, count});
  }
}

bool replace_in_libc(std::span<const Entry> replacements) {
  if (libc == nullptr) return false;
  const ElfImage module(libc);
  for (const Entry& entry : replacements) {
    const Elf64_Sym* symbol = module.definition(entry.symbol);
    if (symbol == nullptr) continue;  // An older glibc has no execveat.
    const uint64_t function = module.bias() + symbol->st_value;
    const Jump jump = jump_from(function, reinterpret_cast<uint64_t>(entry.hook));
    if (jump.address + jump.size > function + symbol->st_size ||
        !overwrite(module, reinterpret_cast<void*>(jump.address), jump.code, jump.size)) {
      return false;
    }
  }
  return true;
}

void set_blind_spot(BlindSpot blind_spot) {
  if (image.blind_spot == BlindSpot::none) image.blind_spot = blind_spot;
}

}  // namespace

bool loaded_late() {
  for (const link_map* map = agent_map()->l_prev; map != nullptr; map = map->l_prev) {
    if (ElfImage(map).definition("gnu_get_libc_version") != nullptr) return true;
  }
  return false;
}

std::span<const HookEntry> heap_hooks() { return {forwarding, heap_hook_count}; }
std::span<const HookEntry> page_hooks() { return page_replacements; }
std::span<const HookEntry> process_hooks() { return process_replacements; }
const link_map* libc_map() { return libc; }

const link_map* provider_of(unsigned heap_hook) {
  if (!is_operator(heap_hook)) return providers[heap_hook];
  if (late_cxx_library != nullptr && heap_hook < first_derived_operator) return late_cxx_library;
  return real.operators == Operators::replaced ? nullptr : providers[heap_hook];
}

void find_real_functions() {
  // Libraries may have come and gone since an earlier attach.
  std::ranges::fill(providers, nullptr);
  late_cxx_library = nullptr;
  real = {};
  const link_map* const agent = agent_map();
  const bool late = loaded_late();
  bool after_agent = false;
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) {
    const ElfImage module(map);
    if (map == agent) {
      process.agent = module.extent();
      after_agent = true;
      continue;
    }
    if (map->l_addr == loader_state().r_ldbase) process.loader = module.extent();
    if (libc == nullptr && module.definition("gnu_get_libc_version") != nullptr) libc = map;
    if (map == libc) real.libc_code = module.extent();
    if (has_sanitizer(module)) set_blind_spot(BlindSpot::sanitizer);
    // With the agent loaded after libc, as by an attach, only the executable's definitions stay ahead of it.
    if (after_agent || (late && map != executable_map())) {
      take_definitions(module);
    } else {
      note_earlier_definitions(module);
    }
  }
  if (libc == nullptr) set_blind_spot(BlindSpot::other_libc);
  if (!is_linked(_dl_find_object)) set_blind_spot(BlindSpot::old_glibc);
  real.current_break = reinterpret_cast<void**>(ElfImage(executable_map()).address_of("__curbrk"));
  if (real.current_break == nullptr && libc != nullptr)
    real.current_break = reinterpret_cast<void**>(ElfImage(libc).address_of("__curbrk"));
  classify_providers();
  hide_unprovided_operators();
  if (providers[0] != nullptr) image.allocator = providers[0]->l_name;
  if (real.own_malloc) set_blind_spot(BlindSpot::own_allocator);
}

void find_late_operator(Hook hook) {
  uint64_t& address = real.addresses[index_of(hook)];
  for (const link_map* map = agent_map()->l_next; map != nullptr && address == 0; map = map->l_next) {
    address = ElfImage(map).address_of(forwarding[index_of(hook)].symbol);
  }
}

void yield_heap_to_sanitizer() {
  if (image.blind_spot != BlindSpot::sanitizer) return;
  withdraw_heap_hooks();
  // AddressSanitizer ends the program unless its runtime is the first library that has a name.
  const_cast<link_map*>(agent_map())->l_name = const_cast<char*>("");
}

void install_entry_point_hooks() {
  redirect_all_entry_points(true);
  if (real.operators != Operators::replaced || loaded_late()) return;
  // The operators that the executable has left out are only forwarded. An allocator's symbols for them lead to hooks.
  for (unsigned index = first_operator; index < first_extension; ++index) {
    if (is_allocator_library(real.addresses[index]))
      real.addresses[index] = ElfImage(providers[index]).address_of(forwarding[index].symbol);
  }
}

void install_heap_hooks() {
  Redirection redirections[heap_hook_count];
  unsigned count = 0;
  for (unsigned index = 0; index < heap_hook_count; ++index) {
    if (provider_of(index) == nullptr) continue;
    redirections[count++] = {real.addresses[index], reinterpret_cast<uint64_t>(forwarding[index].hook)};
  }
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) {
    if (map == agent_map()) continue;
    const ElfImage module(map);
    find_entry_points(module);
    if (std::find(providers, providers + heap_hook_count, map) != providers + heap_hook_count) {
      redirect_symbols(module, {redirections, count});
    }
    redirect_got_entries(module, {redirections, count});
  }
  install_entry_point_hooks();
  real.libc_replaced = replace_in_libc(page_replacements);
  if (!real.libc_replaced) set_blind_spot(BlindSpot::patching_refused);
}

void install_process_hooks() {
  if (libc == nullptr || replace_in_libc(process_replacements)) return;
  set_blind_spot(BlindSpot::patching_refused);
  redirect_from_outside(process_replacements);
}

bool install_file_hooks() { return replace_in_libc(file_replacements); }

void library_loaded(const link_map* map) {
  const ElfImage module(map);
  if (find_entry_points(module)) redirect_entry_points(module);
  if (providers[first_operator] != nullptr || real.operators != Operators::standard || !is_cxx_library(map)) return;
  // Only the basic operators are redirected. The others call those, unless the plugin has replaced them.
  Redirection redirections[first_derived_operator - first_operator];
  for (unsigned index = first_operator; index < first_derived_operator; ++index) {
    real.addresses[index] = module.address_of(forwarding[index].symbol);
    if (real.addresses[index] == 0) return;
    redirections[index - first_operator] = {real.addresses[index], reinterpret_cast<uint64_t>(forwarding[index].hook)};
  }
  real.get_new_handler = module.address_of("_ZSt15get_new_handlerv");
  late_cxx_library = providers[first_operator] = map;
  redirect_symbols(module, redirections);
}

void library_unloaded(const link_map* map) {
  forget_entry_points(map);
  if (map == late_cxx_library) late_cxx_library = providers[first_operator] = nullptr;
}

}  // namespace tinyprof::agent
