#include "agent/elf/module_lookup.h"

#include <algorithm>
#include <atomic>

#include "agent/base/imports.h"
#include "agent/base/readable.h"
#include "agent/elf/elf_image.h"

namespace tinyprof::agent {
namespace {

struct ModuleEntry {
  // 0 in a free entry. Storing it publishes the rest, and a reader loads it before and after.
  std::atomic<uint64_t> end;
  std::atomic<uint64_t> start;
  std::atomic<const link_map*> map;
  std::atomic<uint64_t> eh_frame_header;
};
ModuleEntry module_entries[max_modules];
std::atomic<uint32_t> module_entries_used{0};

bool keeps_table() { return !is_linked(_dl_find_object); }

std::span<ModuleEntry> used_entries() { return {module_entries, module_entries_used.load()}; }

// Before glibc 2.35 nothing public leads to the other namespaces, but the loader's state points to the first record of
// each. One may be visited twice.
void for_each_other_namespace(auto visit) {
  const ElfImage loader(loader_map());
  const Elf64_Sym* state = loader.definition("_rtld_global");
  if (state == nullptr) return;
  const auto* words = reinterpret_cast<const uint64_t*>(loader.bias() + state->st_value);
  for (const uint64_t word : std::span(words, state->st_size / sizeof *words)) {
    if (word % alignof(link_map) != 0 || word >= arch::address_limit) continue;
    if (!is_readable(word) || !is_readable(word + 2 * sizeof(link_map))) continue;
    const auto* map = reinterpret_cast<const link_map*>(word);
    if (is_link_map(map) && map->l_prev == nullptr && namespace_of(map) != 0) visit(map);
  }
}

}  // namespace

FoundModule find_module(uint64_t address) {
  if (!keeps_table()) {
    dl_find_object object;
    if (_dl_find_object(reinterpret_cast<void*>(address), &object) != 0) return {};
    return {object.dlfo_link_map,
            {reinterpret_cast<uint64_t>(object.dlfo_map_start), reinterpret_cast<uint64_t>(object.dlfo_map_end)},
            reinterpret_cast<uint64_t>(object.dlfo_eh_frame)};
  }
  for (const ModuleEntry& entry : used_entries()) {
    const uint64_t end = entry.end.load();
    if (address >= end || address < entry.start.load()) continue;
    const FoundModule found{entry.map.load(), {entry.start.load(), end}, entry.eh_frame_header.load()};
    if (entry.end.load() == end && found.span.contains(address)) return found;
  }
  return {};
}

void list_modules() {
  if (!keeps_table() || !is_glibc()) return;
  for (ModuleEntry& entry : used_entries()) entry.end.store(0);
  module_entries_used.store(0);
  const auto add_all = [](const link_map* map) {
    for (; map != nullptr; map = map->l_next) {
      // The loader has a proxy record in every other namespace.
      // A thread that is stopped in dlclose may have unmapped the module.
      if (is_link_map(map) && is_readable(reinterpret_cast<uint64_t>(map->l_ld))) add_module(map);
    }
  };
  add_all(executable_map());
  for_each_other_namespace(add_all);
}

bool has_other_namespace() {
  // The loader raises the version when it makes a second namespace.
  if (!keeps_table()) return loader_state().r_version >= 2;
  bool found = false;
  for_each_other_namespace([&](const link_map*) { found = true; });
  return found;
}

void add_module(const link_map* map) {
  if (!keeps_table()) return;
  remove_module(map);
  const auto is_free = [](const ModuleEntry& entry) { return entry.end.load() == 0; };
  ModuleEntry* const entry = std::ranges::find_if(module_entries, is_free);
  if (entry == std::end(module_entries)) return;
  const ElfImage module(map);
  const Range extent = module.extent();
  const Elf64_Phdr* unwind_index = elf::find_segment(module.segments(), PT_GNU_EH_FRAME);
  entry->start.store(extent.start);
  entry->map.store(map);
  entry->eh_frame_header.store(unwind_index == nullptr ? 0 : module.bias() + unwind_index->p_vaddr);
  entry->end.store(extent.start + extent.size);
  if (entry == used_entries().data() + used_entries().size()) ++module_entries_used;
}

void remove_module(const link_map* map) {
  for (ModuleEntry& entry : used_entries()) {
    if (entry.map.load() == map) entry.end.store(0);
  }
}

// What dlopen loads is appended to the list, so it comes after the loader itself.
void remove_unloadable_modules() {
  for (ModuleEntry& entry : used_entries()) {
    const link_map* map = loader_map();
    while (map != nullptr && map != entry.map.load()) map = map->l_prev;
    if (map == nullptr && entry.map.load() != agent_map()) entry.end.store(0);
  }
}

}  // namespace tinyprof::agent
