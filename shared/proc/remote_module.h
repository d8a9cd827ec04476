// A module of another process, read from its memory alone: the file may be gone, or in another mount namespace.
#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "shared/elf/dynamic.h"
#include "shared/proc/remote_memory.h"

namespace tinyprof::proc {

class RemoteModule {
 public:
  // None if no ELF header for this processor is at that address.
  static std::optional<RemoteModule> at(const RemoteMemory& memory, uint64_t header_address);

  [[nodiscard]] uint64_t bias() const { return bias_; }
  [[nodiscard]] Span extent() const { return extent_; }
  [[nodiscard]] const Elf64_Ehdr& header() const { return header_; }
  [[nodiscard]] const std::vector<Elf64_Phdr>& segments() const { return segments_; }
  [[nodiscard]] const Elf64_Phdr* segment(uint32_t type) const;

  // Its .data and .bss: the first writable segment that the loader does not make read-only. Both begin at whole words.
  struct Variables {
    Span initialized;
    Span zeroed;
  };
  [[nodiscard]] Variables variables() const;

  // The module's own definition, in its default version.
  [[nodiscard]] std::optional<Elf64_Sym> definition(std::string_view name) const;
  // Where that is in the process. Empty if there is none.
  [[nodiscard]] Span find(std::string_view name) const;
  [[nodiscard]] std::vector<Elf64_Rela> relocations() const;
  // The first place in its code that holds these bytes, or 0.
  [[nodiscard]] uint64_t find_code(std::string_view bytes) const;

 private:
  RemoteModule(const RemoteMemory& memory, const Elf64_Ehdr& header) : memory_(&memory), header_(header) {}
  const elf::DynamicTables& tables() const;

  const RemoteMemory* memory_;
  Elf64_Ehdr header_;
  uint64_t bias_ = 0;
  Span extent_;
  std::vector<Elf64_Phdr> segments_;
  mutable std::optional<elf::DynamicTables> tables_;  // Read when first needed.
};

}  // namespace tinyprof::proc
