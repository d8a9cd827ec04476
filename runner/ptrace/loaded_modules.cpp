#include "runner/ptrace/loaded_modules.h"

#include <fmt/core.h>
#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "runner/ptrace/arch.h"
#include "shared/proc/process.h"
#include "shared/protocol/attach.h"
#include "shared/protocol/launch.h"

namespace tinyprof::runner::attach {
namespace {

constexpr const char* without_agent = "; `tinyprof-run -- COMMAND` still records its resident memory";

bool is_recursive_mutex(const uint64_t* words) {
  pthread_mutex_t mutex;
  memcpy(&mutex, words, sizeof mutex);
  const auto& data = mutex.__data;
  return data.__kind == PTHREAD_MUTEX_RECURSIVE && data.__list.__prev == nullptr && data.__list.__next == nullptr &&
         static_cast<unsigned>(data.__lock) <= 2;
}

}  // namespace

LoadedModules::LoadedModules(const Target& target)
    : target_(target), loader_(find_loader()), rendezvous_(loader_.find("_r_debug").start) {
  using namespace std::chrono_literals;
  for (auto wait = 1ms;; wait *= 2) {
    refresh();
    if (libc_.module != nullptr) inspect_libc();
    if (libc_.errno_offset != 0) break;
    if (target_.image_is_gone()) target_.refuse_as_gone();
    if (wait > 2s) target_.refuse("OtherLibc", "it has not loaded glibc, which the agent needs");
    std::this_thread::sleep_for(wait);
  }
  find_loader_locks();
}

RemoteModule LoadedModules::find_loader() const {
  const auto exe = proc::path_of(target_.living_thread(), "exe");
  if (protocol::blind_spot_of({AT_FDCWD, exe.c_str()}) == protocol::BlindSpot::other_architecture) {
    target_.refuse("OtherArchitecture", "it is not a 64-bit x86 program");
  }
  // With no loader of its own, it is static or was started as `ld.so PROGRAM`.
  const uint64_t base = target_.auxiliary_value(AT_BASE);
  const uint64_t header = base != 0 ? base : arch::page_floor(target_.auxiliary_value(AT_PHDR));
  const auto loader = RemoteModule::at(target_.memory(), header);
  if (loader && loader->definition("_rtld_global")) return *loader;
  if (target_.image_is_gone()) target_.refuse_as_gone();
  if (base == 0) {
    target_.refuse(
        "StaticallyLinked",
        fmt::format("it is statically linked, so it cannot load the agent; link it dynamically{}", without_agent));
  }
  target_.refuse("OtherLibc",
                 fmt::format("it uses another libc, such as musl, and the agent needs glibc{}", without_agent));
}

void LoadedModules::refresh() {
  constexpr size_t max_modules = 1 << 16;  // A list that is being changed may seem to have a loop.
  const RemoteMemory& memory = target_.memory();
  modules_.clear();
  uint64_t next = memory.word(rendezvous_ + offsetof(r_debug, r_map));
  for (size_t count = 0; next != 0 && count < max_modules; ++count) {
    const auto map = memory.get<link_map>(next);
    if (!map) break;
    next = reinterpret_cast<uint64_t>(map->l_next);
    const std::pair key(map->l_addr, reinterpret_cast<uint64_t>(map->l_ld));
    auto known = known_.find(key);
    if (known == known_.end()) {
      const uint64_t header = map->l_addr != 0 ? map->l_addr : arch::page_floor(target_.auxiliary_value(AT_PHDR));
      auto module = RemoteModule::at(memory, header);
      if (!module || module->bias() != map->l_addr) continue;
      known = known_.emplace(key, std::move(*module)).first;
      classify(known->second, count == 0);
    }
    modules_.push_back(&known->second);
  }
}

void LoadedModules::classify(const RemoteModule& module, bool first) {
  if (first) executable_ = &module;
  if (agent_ == nullptr && module.definition(protocol::attach_port_symbol)) {
    agent_ = &module;
  } else if (libc_.module == nullptr && module.definition("gnu_get_libc_version")) {
    libc_.module = &module;
  } else if (module.definition("__pthread_initialize_minimal")) {
    libc_.thread_library = &module;
  } else if (module.bias() != loader_.bias() && module.definition("malloc")) {
    allocators_.push_back(&module);
    for (const char* entry : {"__asan_init", "__tsan_init", "__msan_init", "__lsan_init", "__hwasan_init"}) {
      if (module.definition(entry)) target_.refuse("Sanitizer", "it is built with a sanitizer, which owns its heap");
    }
  }
}

// Leaves errno_offset at 0 while the loader has yet to relocate libc.
void LoadedModules::inspect_libc() {
  const RemoteModule& libc = *libc_.module;
  if (!libc.definition(protocol::oldest_glibcs_function))
    target_.refuse("OtherLibc",
                   fmt::format("its glibc is older than {}, which the agent needs", protocol::oldest_glibc));
  libc_.dlopen = libc.find(libc.definition("dlopen") ? "dlopen" : "__libc_dlopen_mode").start;
  libc_.signal_return = libc.find_code(signal_return_code);
  libc_.system_call = libc.find_code(system_call_code);
  const auto errno_symbol = libc.definition("errno");
  const auto dlerror_symbol = libc.definition("__libc_dlerror_result");
  if (libc_.dlopen == 0 || libc_.signal_return == 0 || libc_.system_call == 0 || !errno_symbol) {
    if (target_.image_is_gone()) target_.refuse_as_gone();
    target_.refuse("OtherLibc", "its glibc lacks code that an attach needs");
  }

  libc_.string_functions.clear();
  uint64_t storage_offset = 0;
  for (const Elf64_Rela& relocation : libc.relocations()) {
    const uint64_t slot = libc.bias() + relocation.r_offset;
    if (relocation.r_info == ifunc_relocation) libc_.string_functions.push_back(target_.memory().word(slot));
    if (relocation.r_info == tls_offset_relocation && storage_offset == 0) {
      const uint64_t offset = target_.memory().word(slot);
      if (offset == 0) return;
      storage_offset = offset - relocation.r_addend;
    }
  }
  if (storage_offset == 0) return;
  libc_.errno_offset = storage_offset + errno_symbol->st_value;
  libc_.dlerror_offset = dlerror_symbol ? storage_offset + dlerror_symbol->st_value : 0;
}

// Their place in _rtld_global differs between releases, but they are its only recursive mutexes that lie side by side.
void LoadedModules::find_loader_locks() {
  constexpr size_t mutex_words = sizeof(pthread_mutex_t) / sizeof(uint64_t);
  const Span state = loader_.find("_rtld_global");
  const auto words = target_.memory().array<uint64_t>(state.start, state.size() / sizeof(uint64_t));
  for (size_t first = 0; first < words.size() && loader_locks_.size() < 2; ++first) {
    loader_locks_.clear();
    for (size_t at = first; at + mutex_words <= words.size() && is_recursive_mutex(&words[at]); at += mutex_words) {
      loader_locks_.push_back(state.start + at * sizeof(uint64_t));
    }
  }
  if (loader_locks_.size() >= 2) return;
  if (target_.image_is_gone()) target_.refuse_as_gone();
  target_.refuse("OtherLibc", "the locks of its loader cannot be found, so no moment is known to be safe");
}

Span LoadedModules::loader_code() const {
  const Span linked = elf::contiguous_extent(loader_.segments());
  return {loader_.bias() + linked.start, loader_.bias() + linked.end};
}

// Until libpthread is loaded, an older loader only counts, and leaves the futex word alone.
bool LoadedModules::loader_is_locked() const {
  return std::ranges::any_of(loader_locks_, [&](uint64_t lock) {
    const auto mutex = target_.memory().get<pthread_mutex_t>(lock);
    return !mutex || mutex->__data.__lock != 0 || mutex->__data.__count != 0;
  });
}

}  // namespace tinyprof::runner::attach
