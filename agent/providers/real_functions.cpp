#include "agent/providers/real_functions.h"

#include <algorithm>

#include "agent/base/image.h"
#include "agent/patch/redirect.h"

namespace tinyprof::agent {

constinit RealFunctions real;
const link_map* providers[std::size(forwarding)];

namespace {

using protocol::BlindSpot;

const link_map* libc = nullptr;
const link_map* thread_library = nullptr;
const link_map* late_cxx_library = nullptr;

bool is_cxx_library(const link_map* map) {
  const char* name = base_name(map->l_name);
  return starts_with(name, "libstdc++.so") || starts_with(name, "libc++abi.so") || starts_with(name, "libc++.so");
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
  for (unsigned index = first_operator; index < first_extension; ++index) {
    if (real.operators == Operators::standard && providers[index] != nullptr && !is_cxx_library(providers[index])) {
      real.operators = Operators::foreign;
    }
  }
  real.operators_call_own_malloc = real.own_malloc && real.operators == Operators::standard;
  if (real.own_malloc) real.operators = Operators::replaced;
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

}  // namespace

bool loaded_late() {
  for (const link_map* map = agent_map()->l_prev; map != nullptr; map = map->l_prev) {
    if (ElfImage(map).definition("gnu_get_libc_version") != nullptr) return true;
  }
  return false;
}

const link_map* libc_map() { return libc; }
const link_map* thread_library_map() { return thread_library; }

bool adopt_thread_library(const ElfImage& module) {
  if (thread_library != nullptr || (module.map() != libc && !starts_with(module.soname(), "libpthread.so")))
    return false;
  const uint64_t get_clock = module.address_of("pthread_getcpuclockid");
  if (get_clock == 0) return false;
  process.get_thread_clock.store(reinterpret_cast<int (*)(pthread_t, clockid_t*)>(get_clock));
  if (module.map() != libc) thread_library = module.map();
  return thread_library != nullptr;
}

void forget_thread_library(const link_map* unloaded) {
  if (unloaded != thread_library) return;
  thread_library = nullptr;
  process.get_thread_clock.store(nullptr);
}

const link_map* provider_of(unsigned heap_hook) {
  if (!is_operator(heap_hook)) return providers[heap_hook];
  if (late_cxx_library != nullptr && heap_hook < first_derived_operator) return late_cxx_library;
  return real.operators == Operators::replaced ? nullptr : providers[heap_hook];
}

void find_real_functions() {
  // Libraries may have come and gone since an earlier attach.
  std::ranges::fill(providers, nullptr);
  thread_library = late_cxx_library = nullptr;
  real = {};
  image.has_built_in_malloc = false;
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
    if (is_loader(map)) process.loader = module.extent();
    if (libc == nullptr && module.definition("gnu_get_libc_version") != nullptr) libc = map;
    if (map == libc) real.libc_code = module.extent();
    adopt_thread_library(module);
    if (has_sanitizer(module)) set_blind_spot(BlindSpot::sanitizer);
    // With the agent loaded after libc, as by an attach, only the executable's definitions stay ahead of it.
    if (after_agent || (late && map != executable_map())) {
      take_definitions(module);
    } else {
      note_earlier_definitions(module);
    }
  }
  if (libc == nullptr) set_blind_spot(BlindSpot::other_libc);
  if (libc != nullptr && ElfImage(libc).definition(protocol::oldest_glibcs_function) == nullptr)
    set_blind_spot(BlindSpot::old_glibc);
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

void adopt_cxx_library(const ElfImage& module) {
  const link_map* const map = module.map();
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

void forget_cxx_library(const link_map* unloaded) {
  if (unloaded == late_cxx_library) late_cxx_library = providers[first_operator] = nullptr;
}

}  // namespace tinyprof::agent
