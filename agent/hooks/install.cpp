#include "agent/hooks/install.h"

#include <algorithm>
#include <iterator>

#include "agent/arch/arch.h"
#include "agent/base/image.h"
#include "agent/base/imports.h"
#include "agent/hooks/frame_registry_hooks.h"
#include "agent/patch/redirect.h"
#include "agent/providers/allocator_libraries.h"
#include "agent/providers/built_in_allocators.h"
#include "agent/providers/hook_table.h"
#include "agent/runtimes/python.h"
#include "agent/transport/detour_sets.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {

namespace {

using protocol::BlindSpot;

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
void redirect_from_outside(std::span<const HookEntry> replacements) {
  const ElfImage module(libc_map());
  Redirection redirections[std::size(process_replacements)];
  unsigned count = 0;
  for (const HookEntry& entry : replacements) {
    if (const uint64_t function = module.address_of(entry.symbol))
      redirections[count++] = {function, reinterpret_cast<uint64_t>(entry.hook)};
  }
  redirect_symbols(module, {redirections, count});
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) {
    if (map != agent_map()) redirect_got_entries(ElfImage(map), {redirections, count});
  }
}

bool replace_in(const link_map* library, std::span<const HookEntry> replacements) {
  const ElfImage module(library);
  for (const HookEntry& entry : replacements) {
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

bool replace_in_libc(std::span<const HookEntry> replacements) {
  return libc_map() != nullptr && replace_in(libc_map(), replacements) &&
         (thread_library_map() == nullptr || replace_in(thread_library_map(), replacements));
}

bool has_file_hooks = false;

// Under an attach this is left out, as nothing would undo it. Only the names of other threads are then missed.
void hook_late_thread_library(const link_map* library) {
  if (!real.libc_replaced || loaded_late()) return;
  replace_in(library, process_replacements);
  if (has_file_hooks && !replace_in(library, file_replacements)) send_blind_spot(BlindSpot::files_unseen);
}

}  // namespace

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
  Redirection redirections[heap_hook_count + frame_registry_hook_count];
  unsigned count = 0;
  for (unsigned index = 0; index < heap_hook_count; ++index) {
    if (provider_of(index) == nullptr) continue;
    redirections[count++] = {real.addresses[index], reinterpret_cast<uint64_t>(forwarding[index].hook)};
  }
  find_frame_registry();
  add_frame_registry_redirections(redirections, count, true);
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) {
    if (map == agent_map()) continue;
    const ElfImage module(map);
    find_entry_points(module);
    if (std::find(providers, providers + heap_hook_count, map) != providers + heap_hook_count ||
        is_frame_registry(map)) {
      redirect_symbols(module, {redirections, count});
    }
    redirect_got_entries(module, {redirections, count});
  }
  install_entry_point_hooks();
  find_python();
  real.libc_replaced = replace_in_libc(page_replacements);
  if (!real.libc_replaced) set_blind_spot(BlindSpot::patching_refused);
}

void install_process_hooks() {
  if (libc_map() == nullptr || replace_in_libc(process_replacements)) return;
  set_blind_spot(BlindSpot::patching_refused);
  redirect_from_outside(process_replacements);
}

bool install_file_hooks() { return has_file_hooks = replace_in_libc(file_replacements); }

void await_detours(const link_map* module) {
  const ScopedWriter writer;
  if (!writer) return;
  const uint64_t bias = module == nullptr ? protocol::DetourRequestMessage::all_modules : module->l_addr;
  hook_built_in_allocators(ask_for_detours(*writer, bias), false);
  announce_detour_sets(*writer, module);
}

void library_loaded(const link_map* map) {
  const ElfImage module(map);
  if (find_entry_points(module)) redirect_entry_points(module);
  adopt_cxx_library(module);
  if (adopt_thread_library(module)) hook_late_thread_library(map);
  find_python_in(module);
  hook_if_frame_registry(module);
}

void library_unloaded(const link_map* map) {
  forget_entry_points(map);
  forget_built_in_allocators(map);
  forget_cxx_library(map);
  forget_thread_library(map);
  forget_python(map);
  forget_frame_registry(map);
}

}  // namespace tinyprof::agent
