#include "agent/transport/modules.h"

#include <cstring>

#include "agent/base/image.h"
#include "agent/base/imports.h"
#include "agent/base/readable.h"
#include "agent/elf/elf_image.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {
namespace {

// Threads may add the same module twice; the collector does not mind.
struct AnnouncedModule {
  std::atomic<const link_map*> map;
  std::atomic<bool> taken;
  Range extent;
};
AnnouncedModule modules[max_modules];
std::atomic<uint32_t> modules_used{0};

const char* path_of(const link_map* map, char* buffer) {
  if (map == executable_map()) return executable_path(buffer, PATH_MAX);
  const char* name = map->l_name;
  if (name[0] == '/' || base_name(name) == name) return name;
  const size_t length = strlen(working_folder(buffer, PATH_MAX));
  TextBuffer(buffer + length, PATH_MAX) << '/' << (starts_with(name, "./") ? name + 2 : name);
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
  const uint8_t is_agent = extent.start == process.agent.start ? 1 : 0;
  const uint64_t stamp = writer.send(
      protocol::ModuleMessage{
          .start = extent.start, .end = extent.start + extent.size, .bias = module.bias(), .is_agent = is_agent},
      {build_id, path_of(map, writer.text()), module.soname()});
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

}  // namespace

void announce_modules(ThreadWriter& writer, Origin origin) {
  for (AnnouncedModule& module : std::span(modules, modules_used.load())) {
    const link_map* map = module.map.load();
    // Another thread of the parent may have been between unmapping a library and freeing its record.
    if (origin == Origin::fork && map != nullptr && is_readable(reinterpret_cast<uint64_t>(map->l_ld))) {
      send_module(map, writer);
    } else {
      if (map != nullptr) rule_cache.forget(module.extent);
      module.map.store(nullptr);
      module.taken.store(false);
    }
  }
  if (origin == Origin::fork) return;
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

void announce_unloaded(const link_map* map) {
  for (uint32_t index = 0, used = modules_used.load(); index < used; ++index) {
    AnnouncedModule& module = modules[index];
    if (module.map.load() != map) continue;
    module.map.store(nullptr);
    rule_cache.forget(module.extent);
    if (const ScopedWriter writer; writer) {
      writer->send(protocol::UnloadMessage{.start = module.extent.start});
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
