// The full symbol table of the running executable, which the loader does not map.
#pragma once

#include <elf.h>

#include <cstdint>
#include <span>

#include "agent/base/process.h"
#include "shared/elf/headers.h"

namespace tinyprof::agent {

class ExecutableSymbols {
 public:
  // Empty if the file is stripped or cannot be read.
  ExecutableSymbols();
  ~ExecutableSymbols();
  ExecutableSymbols(const ExecutableSymbols&) = delete;
  ExecutableSymbols& operator=(const ExecutableSymbols&) = delete;

  // Calls visit(const Elf64_Sym&, const char* name) for each defined symbol, in the file's order.
  void for_each(auto visit) const {
    constexpr uint64_t symbols_kept_resident = 4096;
    uint64_t count = 0;
    elf::for_each_symbol(symbols_, strings_, [&](const Elf64_Sym& symbol, const char* name) {
      if (++count % symbols_kept_resident == 0) guarded_syscall<Syscall::discard>(file_.start, file_.size);
      if (symbol.st_shndx != SHN_UNDEF) visit(symbol, name);
    });
  }

  [[nodiscard]] bool has_section(const char* name) const;

 private:
  template <class Item>
  [[nodiscard]] std::span<const Item> items_at(uint64_t offset, uint64_t bytes) const;

  Range file_;
  std::span<const Elf64_Shdr> sections_;
  std::span<const char> section_names_;
  std::span<const Elf64_Sym> symbols_;
  std::span<const char> strings_;
};

}  // namespace tinyprof::agent
