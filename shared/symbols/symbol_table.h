// The functions and variables of an ELF file's symbol tables, by address.
#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "shared/symbols/dwarf/range_index.h"
#include "shared/symbols/elf_file.h"

namespace tinyprof::symbols {

struct FunctionSymbol {
  std::string name;
  Span code;
};

// Any object of static storage, such as a vtable.
struct Variable {
  std::string name;
  Span span;
  std::string file = {};  // Where it is defined, if that was asked for and is known.
  uint32_t line = 0;
};

class SymbolTable {
 public:
  // Copies symbol_tables_of(elf). Throws Error.
  explicit SymbolTable(const ElfFile& elf);
  static uint64_t bytes_to_copy(const ElfFile& elf);

  // The demangled name of the function that holds the address, or null: being near one is not enough.
  const FunctionSymbol* function_at(uint64_t address);
  std::optional<Variable> variable_at(uint64_t address);
  void for_each_function(const std::function<void(std::string_view)>& visit) const;
  using SymbolVisitor = std::function<void(const Elf64_Sym&, std::string_view name)>;
  void for_each_defined(const SymbolVisitor& visit) const;

 private:
  [[nodiscard]] const char* name_at(uint32_t offset) const;
  [[nodiscard]] RangeIndex build_index(std::initializer_list<int> types) const;
  [[nodiscard]] const Elf64_Sym& best_alias(const RangeIndex& index, uint64_t address) const;

  Buffer symbols_;
  Buffer strings_;
  std::optional<RangeIndex> index_;
  std::optional<RangeIndex> variables_;
  std::unordered_map<uint32_t, FunctionSymbol> demangled_;
};

}  // namespace tinyprof::symbols
