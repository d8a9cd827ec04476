#include "agent/modules.h"

#include <cstring>

#include "agent/hooks/install.h"
#include "agent/image.h"
#include "agent/lane.h"
#include "agent/link/elf_image.h"
#include "agent/link/imports.h"

namespace tinyprof::agent {
namespace {

using channel::Topic;

constexpr uint32_t max_modules = 4096;

// Threads may add the same module twice; the collector does not mind.
struct AnnouncedModule {
  std::atomic<const link_map*> map;
  std::atomic<bool> taken;
  Range extent;
};
AnnouncedModule modules[max_modules];
std::atomic<uint32_t> modules_used{0};

// Words of glibc's link_map beyond the five that <link.h> shows. They have had these places since version 2.3.
constexpr unsigned self_word = 5;
constexpr unsigned namespace_word = 6;

const char* path_of(const link_map* map, char* buffer) {
  if (map == executable_map()) return executable_path(buffer, PATH_MAX);
  const char* name = map->l_name;
  if (name[0] == '/' || channel::base_name(name) == name) return name;
  const size_t length = strlen(working_folder(buffer, PATH_MAX));
  TextBuffer(buffer + length, PATH_MAX) << '/' << (channel::starts_with(name, "./") ? name + 2 : name);
  return buffer;
}

Range send_module(const link_map* map, ThreadWriter& writer) {
  const ElfImage module(map);
  const Range extent = module.extent();
  char build_id[2 * 32 + 1];
  TextBuffer hex(build_id);
  for (const uint8_t byte : module.note("GNU", NT_GNU_BUILD_ID)) {
    hex << "0123456789abcdef"[byte >> 4] << "0123456789abcdef"[byte & 15];
  }
  const uint64_t is_agent = extent.start == process.agent.start ? 1 : 0;
  const uint64_t stamp =
      writer.send({Topic::module, 0, {extent.start, extent.start + extent.size, module.bias(), is_agent}},
                  {build_id, path_of(map, writer.text())});
  uint64_t newest = process.module_stamp.load();
  while (newest < stamp && !process.module_stamp.compare_exchange_weak(newest, stamp)) {
  }
  return extent;
}

void remember(const link_map* map, Range extent) {
  for (uint32_t index = 0; index < max_modules; ++index) {
    if (modules[index].taken.load() || modules[index].taken.exchange(true)) continue;
    modules[index].extent = extent;
    modules[index].map.store(map);
    uint32_t used = modules_used.load();
    while (used <= index && !modules_used.compare_exchange_weak(used, index + 1)) {
    }
    return;
  }
}

void announce_loaded(const link_map* map, bool in_first_namespace) {
  // Under a seccomp filter its headers may be out of reach for now. The first stack through it then announces it.
  if (ElfImage(map).extent().size == 0) return;
  if (in_first_namespace) library_loaded(map);
  const ScopedWriter writer;
  if (!writer) return;
  ensure_announced(map, *writer);
  if (!in_first_namespace && channel::starts_with(channel::base_name(map->l_name), "libc.so")) {
    writer->send({Topic::blind_spot, 0, {static_cast<uint64_t>(channel::BlindSpot::other_namespace)}});
  }
  writer->await_collector();  // It opens the file before the program can delete it.
}

}  // namespace

void announce_modules(ThreadWriter& writer, channel::Origin origin) {
  for (AnnouncedModule& module : std::span(modules, modules_used.load())) {
    const link_map* map = module.map.load();
    // Another thread of the parent may have been between unmapping a library and freeing its record.
    if (origin == channel::Origin::fork && map != nullptr && is_readable(reinterpret_cast<uint64_t>(map->l_ld))) {
      send_module(map, writer);
    } else {
      if (map != nullptr) rule_cache.forget(module.extent);
      module.map.store(nullptr);
      module.taken.store(false);
    }
  }
  if (origin == channel::Origin::fork) return;
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) ensure_announced(map, writer);
}

void forget_modules() {
  for (AnnouncedModule& module : std::span(modules, modules_used.exchange(0))) {
    module.map.store(nullptr);
    module.taken.store(false);
  }
  rule_cache.clear();
}

void ensure_announced(const link_map* map, ThreadWriter& writer) {
  for (uint32_t index = 0, used = modules_used.load(); index < used; ++index) {
    if (modules[index].map.load() == map) return;
  }
  remember(map, send_module(map, writer));
}

void loader_allocated(void* block, bool may_be_record) {
  if (uint64_t* words = self.loading) {
    const auto* map = reinterpret_cast<const link_map*>(words);
    const bool is_record = words[self_word] == reinterpret_cast<uint64_t>(words);
    const bool mapped = is_record && map->l_addr != 0 && reinterpret_cast<uint64_t>(map->l_ld) > map->l_addr;
    if (!is_record || mapped) self.loading = nullptr;
    if (mapped) announce_loaded(map, words[namespace_word] == 0);
  }
  if (may_be_record) self.loading = static_cast<uint64_t*>(block);
}

void loader_freeing(void* block) {
  if (block == self.loading) self.loading = nullptr;
  library_unloaded(static_cast<const link_map*>(block));
  for (uint32_t index = 0, used = modules_used.load(); index < used; ++index) {
    AnnouncedModule& module = modules[index];
    if (module.map.load() != block) continue;
    module.map.store(nullptr);
    rule_cache.forget(module.extent);
    if (const ScopedWriter writer; writer) {
      writer->send({Topic::unload, 0, {module.extent.start}});
      advance_epoch();
    }
    module.taken.store(false);
  }
}

const char* executable_path(char* buffer, uint64_t size) {
  if (image.executable != nullptr && auxiliary_value(AT_BASE) != 0) return image.executable;
  // With no loader of its own, the process was started as `ld.so PROGRAM`.
  const long length =
      auxiliary_value(AT_BASE) == 0 ? -1 : guarded_syscall<Syscall::read_link>("/proc/self/exe", buffer, size - 1);
  if (length < 0) return reinterpret_cast<const char*>(auxiliary_value(AT_EXECFN));
  buffer[length] = '\0';
  return buffer;
}

}  // namespace tinyprof::agent
