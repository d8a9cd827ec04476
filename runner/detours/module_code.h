// What a module loads, read from its file or from a process. All addresses are those that it was linked for.
#pragma once

#include <elf.h>

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "shared/freestanding/span.h"
#include "shared/proc/remote_module.h"
#include "shared/symbols/elf_file.h"

namespace tinyprof::runner {

// Any call may throw Error.
class ModuleCode {
 public:
  explicit ModuleCode(const symbols::ElfFile& elf);
  ModuleCode(const proc::RemoteModule& module, const proc::RemoteMemory& memory);

  // The part of the span that lies in the same segment of code as `address`.
  [[nodiscard]] Span code_around(uint64_t address, Span span) const;
  [[nodiscard]] std::vector<uint8_t> bytes(Span span) const;
  // The code from there on: at least an instruction's worth, unless the segment ends.
  [[nodiscard]] std::span<const uint8_t> at(uint64_t address) const;
  // The last address up to this one at which the unwind tables begin a function, or 0.
  [[nodiscard]] uint64_t function_before(uint64_t address) const;

  [[nodiscard]] bool has_fixed_address() const;
  // Whether its data or its relocations hold this address.
  [[nodiscard]] bool has_pointer_to(uint64_t address) const;
  [[nodiscard]] bool exports(const char* name) const;
  // The GOT entries of the dynamic symbols with these indexes.
  [[nodiscard]] std::vector<uint64_t> got_entries_of(std::span<const uint32_t> symbols) const;

  // These two make it a reader for shared/elf.
  bool read(uint64_t address, auto& value) const {
    return read_into(address, {reinterpret_cast<char*>(&value), sizeof value});
  }
  [[nodiscard]] bool has_text(uint64_t address, const char* text) const;

 private:
  [[nodiscard]] bool read_into(uint64_t address, std::span<char> into) const;
  [[nodiscard]] const Elf64_Phdr* segment_at(uint64_t address) const;
  [[nodiscard]] uint64_t address_of(uint32_t segment_type) const;
  [[nodiscard]] elf::DynamicTables tables() const;

  std::vector<Elf64_Phdr> segments_;
  std::function<bool(const Elf64_Phdr&, uint64_t offset, std::span<char>)> read_segment_;
  mutable std::map<uint64_t, std::vector<uint8_t>> pages_;
};

}  // namespace tinyprof::runner
