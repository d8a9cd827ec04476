#include "agent/hooks/loader_events.h"

#include "agent/elf/elf_image.h"
#include "agent/elf/module_lookup.h"
#include "agent/hooks/install.h"
#include "agent/transport/modules.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {

namespace {

void announce_loaded(const link_map* map) {
  const bool in_first_namespace = namespace_of(map) == 0;
  add_module(map);
  if (in_first_namespace) library_loaded(map);
  if (const ScopedWriter writer; writer) ensure_announced(map, *writer);
  if (!in_first_namespace && starts_with(ElfImage(map).soname(), "libc.so"))
    send_blind_spot(protocol::BlindSpot::other_namespace);
  await_detours(map);
}

}  // namespace

void loader_allocated(void* block, bool may_be_record) {
  if (const link_map* map = self.loading) {
    const bool is_mapped = is_link_map(map) && mapped_range(map).contains(reinterpret_cast<uint64_t>(map->l_ld));
    if (!is_link_map(map) || is_mapped) self.loading = nullptr;
    if (is_mapped) announce_loaded(map);
  }
  if (may_be_record) self.loading = static_cast<const link_map*>(block);
}

void loader_freeing(void* block) {
  if (block == self.loading) self.loading = nullptr;
  remove_module(static_cast<const link_map*>(block));
  library_unloaded(static_cast<const link_map*>(block));
  announce_unloaded(static_cast<const link_map*>(block));
}

}  // namespace tinyprof::agent
