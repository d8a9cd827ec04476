// Finds a few symbols in a table that may have a million, while the program waits. Nothing else is kept or sorted.
#pragma once

#include <elf.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "shared/freestanding/span.h"
#include "shared/symbols/elf_file.h"

namespace tinyprof::runner {

struct Symbol {
  // What a suffix of the compiler's says.
  enum Form : uint8_t {
    whole,  // It has none, or one that only makes a local name unique.
    cold,   // The part of the function that seldom runs.
    clone,  // A copy or a part with other arguments, such as f.isra.0.
  };

  std::string name;  // Without that suffix, or a version.
  Form form;
  Span code;
  uint32_t index;
};

inline bool is_defined_function(const Elf64_Sym& symbol) {
  return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF;
}

// `table` is ".symtab" or ".dynsym". Only the names of candidates are read. Throws Error.
std::vector<Symbol> find_symbols(const symbols::ElfFile& elf, std::string_view table,
                                 const std::function<bool(const Elf64_Sym&)>& is_candidate,
                                 const std::function<bool(const char* name)>& is_wanted);

// The same in all of symbols::symbol_tables_of(elf).
std::vector<Symbol> find_symbols(const symbols::ElfFile& elf, const std::function<bool(const Elf64_Sym&)>& is_candidate,
                                 const std::function<bool(const char* name)>& is_wanted);

// A name as Symbol has it.
std::string_view without_suffix(const char* name);

}  // namespace tinyprof::runner
