#include "agent/hooks/frame_registry_hooks.h"

#include <array>
#include <utility>

#include "agent/transport/thread_writer.h"
#include "agent/unwind/registered_frames.h"

namespace tinyprof::agent {
namespace {

// They call each other, but in some builds of libgcc directly, so each has a hook. The first argument of each is the
// section, and none has more than four.
constexpr const char* registry_symbols[frame_registry_hook_count] = {
    "__register_frame",   "__register_frame_info",   "__register_frame_info_bases",
    "__deregister_frame", "__deregister_frame_info", "__deregister_frame_info_bases"};
constexpr unsigned first_deregistration = 3;
using RegistryFunction = uint64_t(uint64_t, uint64_t, uint64_t, uint64_t);

const link_map* registry_library = nullptr;
uint64_t registry_functions[frame_registry_hook_count];  // They stay after a detach, for saved pointers to the hooks.

template <unsigned index>
uint64_t registry_hook(uint64_t section, uint64_t object, uint64_t text_base, uint64_t data_base) {
  if (index >= first_deregistration) {
    deregister_frames(section);
  } else if (process.mode.load() == Mode::record) {
    if (const ScopedWriter writer; writer) register_frames(section, writer->unwinder().cfi_reader());
  }
  return reinterpret_cast<RegistryFunction*>(registry_functions[index])(section, object, text_base, data_base);
}

constexpr std::array<RegistryFunction*, frame_registry_hook_count> registry_hooks = {
    registry_hook<0>, registry_hook<1>, registry_hook<2>, registry_hook<3>, registry_hook<4>, registry_hook<5>};

// LLVM's libunwind has functions of these names too, which take a single FDE.
bool adopt_frame_registry(const link_map* map) {
  if (registry_library != nullptr || !starts_with(base_name(map->l_name), "libgcc_s.so")) return false;
  const ElfImage library(map);
  for (unsigned index = 0; index < frame_registry_hook_count; ++index) {
    const uint64_t function = library.address_of(registry_symbols[index]);
    if (function == 0) return false;
    if (function != reinterpret_cast<uint64_t>(registry_hooks[index])) registry_functions[index] = function;
  }
  registry_library = map;
  return true;
}

}  // namespace

void find_frame_registry() {
  registry_library = nullptr;
  for (const link_map* map = executable_map(); map != nullptr; map = map->l_next) adopt_frame_registry(map);
}

bool is_frame_registry(const link_map* map) { return map == registry_library; }

void add_frame_registry_redirections(Redirection* list, unsigned& count, bool to_hooks) {
  for (unsigned index = 0; registry_library != nullptr && index < frame_registry_hook_count; ++index) {
    Redirection& redirection = list[count++];
    redirection = {registry_functions[index], reinterpret_cast<uint64_t>(registry_hooks[index])};
    if (!to_hooks) std::swap(redirection.from, redirection.to);
  }
}

void hook_if_frame_registry(const ElfImage& library) {
  if (!adopt_frame_registry(library.map())) return;
  Redirection list[frame_registry_hook_count];
  unsigned count = 0;
  add_frame_registry_redirections(list, count, true);
  redirect_symbols(library, {list, count});
}

void forget_frame_registry(const link_map* unloaded) {
  if (unloaded == registry_library) registry_library = nullptr;
}

}  // namespace tinyprof::agent
