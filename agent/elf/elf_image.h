// Reads a loaded module's headers, symbols and relocations from memory, without the loader and its locks.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "agent/base/process.h"
#include "agent/elf/link_maps.h"
#include "shared/elf/dynamic.h"

namespace tinyprof::agent {

class ElfImage {
 public:
  explicit ElfImage(const link_map* map);

  [[nodiscard]] const link_map* map() const { return map_; }
  [[nodiscard]] uint64_t bias() const { return map_->l_addr; }
  [[nodiscard]] std::span<const Elf64_Phdr> segments() const { return segments_; }
  // Empty if the headers cannot be found.
  [[nodiscard]] Range extent() const;
  // The name by which it is linked, or "".
  [[nodiscard]] const char* soname() const;
  // What mprotect must restore at this address, once the module is relocated.
  [[nodiscard]] int protection_at(uint64_t address) const;
  // The content of the first note with this owner and type.
  [[nodiscard]] std::span<const uint8_t> note(const char* owner, uint32_t type) const;

  // The module's own definition, in its default version if it has one.
  [[nodiscard]] Elf64_Sym* definition(const char* name) const;
  [[nodiscard]] uint64_t address_of(const char* name) const;
  [[nodiscard]] std::span<Elf64_Sym> defined_symbols() const;

  // Calls visit(uint64_t* entry, const char* symbol) for each GOT entry and, with `pointers_too`, for each address of a
  // symbol that the loader stores in data.
  void for_each_got_entry(auto visit, bool pointers_too = false) const {
    for (const Span table : {tables_.data_relocations, tables_.call_relocations}) {
      for (const Elf64_Rela& relocation :
           std::span(reinterpret_cast<const Elf64_Rela*>(table.start), table.size() / sizeof(Elf64_Rela))) {
        const uint64_t type = ELF64_R_TYPE(relocation.r_info);
        if (!arch::is_got_relocation(type) && !(pointers_too && type == arch::pointer_relocation)) continue;
        visit(reinterpret_cast<uint64_t*>(bias() + relocation.r_offset),
              reinterpret_cast<const char*>(tables_.strings) + symbols()[ELF64_R_SYM(relocation.r_info)].st_name);
      }
    }
  }

 private:
  [[nodiscard]] Elf64_Sym* symbols() const { return reinterpret_cast<Elf64_Sym*>(tables_.symbols); }

  const link_map* map_;
  std::span<const Elf64_Phdr> segments_;
  elf::DynamicTables tables_;
};

// Go's runtime makes its system calls without libc.
bool is_go_program();

}  // namespace tinyprof::agent
