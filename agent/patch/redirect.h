// Makes references to one function lead to another: those already bound, and those that the loader binds later.
#pragma once

#include <cstdint>
#include <span>

#include "agent/elf/elf_image.h"

namespace tinyprof::agent {

struct Redirection {
  uint64_t from;
  uint64_t to;
};

// Writes to memory whatever its protection. A page stays writable until the next is needed: during an attach, each
// system call lengthens the pause.
class Overwriter {
 public:
  Overwriter() = default;
  Overwriter(const Overwriter&) = delete;
  ~Overwriter() { close(); }

  // `protection` is what the page has. False if the system refuses.
  bool write(int protection, uint64_t address, const void* bytes, uint64_t size);

 private:
  void close();

  Range open_;
  int protection_ = 0;
};

// One such write to a module.
bool overwrite(const ElfImage& module, void* address, const void* bytes, uint64_t size);

// Changes the module's own dynamic symbols, aliases too. This catches RTLD_DEEPBIND, dlsym and lazy binding.
void redirect_symbols(const ElfImage& module, std::span<const Redirection> redirections);

// Changes the GOT entries that the loader has already bound in the module.
void redirect_got_entries(const ElfImage& module, std::span<const Redirection> redirections);

// Changes the pointers that the module has put into its relocated read-only data by itself, as the loader does.
void redirect_saved_pointers(const ElfImage& module, std::span<const Redirection> redirections);

}  // namespace tinyprof::agent
