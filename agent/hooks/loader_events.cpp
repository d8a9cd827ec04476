#include "agent/hooks/loader_events.h"

#include "agent/elf/elf_image.h"
#include "agent/hooks/install.h"
#include "agent/transport/modules.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {

namespace {

// Words of glibc's link_map beyond the five that <link.h> shows. They have had these places since version 2.3.
constexpr unsigned self_word = 5;
constexpr unsigned namespace_word = 6;

void announce_loaded(const link_map* map, bool in_first_namespace) {
  // Under a seccomp filter its headers may be out of reach for now. The first stack through it then announces it.
  if (ElfImage(map).extent().size == 0) return;
  if (in_first_namespace) library_loaded(map);
  if (const ScopedWriter writer; writer) ensure_announced(map, *writer);
  if (!in_first_namespace && starts_with(base_name(map->l_name), "libc.so"))
    send_blind_spot(protocol::BlindSpot::other_namespace);
  await_detours(map);
}

}  // namespace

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
  announce_unloaded(static_cast<const link_map*>(block));
}

}  // namespace tinyprof::agent
