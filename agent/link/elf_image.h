// Reads a loaded module's headers, symbols and relocations from memory, without the loader and its locks.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "agent/process.h"

namespace tinyprof::agent {

class ElfImage {
 public:
  explicit ElfImage(const link_map* map);

  [[nodiscard]] const link_map* map() const { return map_; }
  [[nodiscard]] uint64_t bias() const { return map_->l_addr; }
  [[nodiscard]] std::span<const Elf64_Phdr> segments() const { return segments_; }
  // Empty if the headers cannot be found.
  [[nodiscard]] Range extent() const;
  // What mprotect must restore at this address, once the module is relocated.
  [[nodiscard]] int protection_at(uint64_t address) const;
  // The content of the first note with this owner and type.
  [[nodiscard]] std::span<const uint8_t> note(const char* owner, uint32_t type) const;

  // The module's own definition, in its default version if it has one.
  [[nodiscard]] Elf64_Sym* definition(const char* name) const;
  [[nodiscard]] uint64_t address_of(const char* name) const;
  [[nodiscard]] std::span<Elf64_Sym> defined_symbols() const;

  // The relocations that name a symbol: those of data, then those of the PLT.
  [[nodiscard]] std::span<const Elf64_Rela> data_relocations() const { return data_relocations_; }
  [[nodiscard]] std::span<const Elf64_Rela> call_relocations() const { return call_relocations_; }
  [[nodiscard]] const char* name_of(const Elf64_Rela& relocation) const {
    return strings_ + symbols_[ELF64_R_SYM(relocation.r_info)].st_name;
  }

 private:
  enum class Version : uint8_t { default_only, any };

  [[nodiscard]] Elf64_Sym* find(const char* name, Version version) const;
  [[nodiscard]] bool defines(uint32_t index, const char* name, Version version) const;

  const link_map* map_;
  std::span<const Elf64_Phdr> segments_;
  Elf64_Sym* symbols_ = nullptr;
  const char* strings_ = nullptr;
  const uint16_t* versions_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* hash_ = nullptr;
  std::span<const Elf64_Rela> data_relocations_;
  std::span<const Elf64_Rela> call_relocations_;
};

// The agent's entry in the loader's list, and the list's first: the executable. Walking the list is safe only while no
// other thread can be in dlopen or dlclose.
const link_map* agent_map();
const link_map* executable_map();

// Go's runtime makes its system calls without libc.
bool is_go_program();

}  // namespace tinyprof::agent
