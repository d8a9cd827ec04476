#include "shared/symbols/symbol_table.h"

#include <elf.h>

#include <span>
#include <string_view>
#include <tuple>

#include "shared/base/error.h"
#include "shared/symbols/demangle.h"

namespace tinyprof::symbols {
namespace {

std::span<Elf64_Sym> entries(const Buffer& table) {
  return {reinterpret_cast<Elf64_Sym*>(table.bytes().data()), table.bytes().size() / sizeof(Elf64_Sym)};
}

// Ranks the aliases of one function. The lowest is the name that its callers write: malloc, not __libc_malloc.
auto obscurity(const Elf64_Sym& symbol, std::string_view name) {
  const bool old_version = name.find('@') != name.npos && name.find("@@") == name.npos;
  name = name.substr(0, name.find('@'));
  const size_t underscores = is_mangled(name) ? 0 : name.find_first_not_of('_');
  const bool local = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL;
  return std::tuple(name.starts_with("__GI_"), underscores, old_version, local, name.size(), name);
}

}  // namespace

// The tables are laid end to end, and so are their strings.
SymbolTable::SymbolTable(const ElfFile& elf) {
  const std::vector<SymbolSection> tables = symbol_tables_of(elf);
  uint64_t symbol_bytes = 0;
  uint64_t string_bytes = 0;
  for (const auto& [file, table] : tables) {
    if (table->size % sizeof(Elf64_Sym) != 0 || file->sections()[table->link].type == SHT_NOBITS)
      throw Error("DamagedElf", "cannot read the symbols", elf.file().path());
    symbol_bytes += table->size;
    string_bytes += file->sections()[table->link].size + 1;
  }
  symbols_ = Buffer(symbol_bytes);
  strings_ = Buffer(string_bytes);
  symbol_bytes = string_bytes = 0;
  for (const auto& [file, table] : tables) {
    const Section& strings = file->sections()[table->link];
    file->read(*table, symbols_.bytes().subspan(symbol_bytes, table->size));
    file->read(strings, strings_.bytes().subspan(string_bytes, strings.size));
    if (string_bytes != 0) {
      for (Elf64_Sym& symbol : entries(symbols_).subspan(symbol_bytes / sizeof(Elf64_Sym)))
        symbol.st_name += static_cast<uint32_t>(string_bytes);
    }
    symbol_bytes += table->size;
    string_bytes += strings.size;
    strings_.bytes()[string_bytes++] = '\0';
  }
}

// MiniDebugInfo is not decompressed for this, so its size is an estimate.
uint64_t SymbolTable::bytes_to_copy(const ElfFile& elf) {
  constexpr uint64_t usual_expansion = 10;  // xz leaves about a fifth, and ElfFile keeps a copy too.
  const auto bytes_of = [&](const Section* table) {
    return table != nullptr && table->link < elf.sections().size() ? table->size + elf.sections()[table->link].size : 0;
  };
  if (const Section* full = elf.find(".symtab")) return bytes_of(full);
  const Section* compressed = elf.find(".gnu_debugdata");
  return bytes_of(elf.find(".dynsym")) + (compressed != nullptr ? compressed->size * usual_expansion : 0);
}

const FunctionSymbol* SymbolTable::function_at(uint64_t address) {
  if (!index_) index_ = build_index({STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE});
  const uint32_t symbol = index_->find(address);
  if (symbol == RangeIndex::none) return nullptr;
  const auto [entry, is_new] = demangled_.try_emplace(symbol);
  if (is_new) {
    const Elf64_Sym& best = best_alias(*index_, address);
    entry->second = {function_name(name_at(best.st_name)), {best.st_value, best.st_value + best.st_size}};
  }
  return entry->second.name.empty() ? nullptr : &entry->second;
}

std::optional<Variable> SymbolTable::variable_at(uint64_t address) {
  if (!variables_) variables_ = build_index({STT_OBJECT});
  if (variables_->find(address) == RangeIndex::none) return std::nullopt;
  const Elf64_Sym& best = best_alias(*variables_, address);
  // Compilers number a function's static variables, as in "cache.0".
  std::string_view name = name_at(best.st_name);
  if (const size_t dot = name.find_last_not_of("0123456789"); dot != name.npos && name[dot] == '.')
    name = name.substr(0, dot);
  return Variable{function_name(name), {best.st_value, best.st_value + best.st_size}};
}

const Elf64_Sym& SymbolTable::best_alias(const RangeIndex& index, uint64_t address) const {
  const std::span<const Elf64_Sym> symbols = entries(symbols_);
  const auto rank = [&](uint32_t alias) { return obscurity(symbols[alias], name_at(symbols[alias].st_name)); };
  return symbols[std::ranges::min(index.find_all(address), {}, rank)];
}

void SymbolTable::for_each_function(const std::function<void(std::string_view)>& visit) const {
  for (const Elf64_Sym& symbol : entries(symbols_)) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF) visit(name_at(symbol.st_name));
  }
}

void SymbolTable::for_each_defined(const SymbolVisitor& visit) const {
  for (const Elf64_Sym& symbol : entries(symbols_)) {
    if (symbol.st_shndx != SHN_UNDEF) visit(symbol, name_at(symbol.st_name));
  }
}

const char* SymbolTable::name_at(uint32_t offset) const {
  return offset < strings_.bytes().size() ? &strings_.bytes()[offset] : "";
}

RangeIndex SymbolTable::build_index(std::initializer_list<int> types) const {
  const std::span<const Elf64_Sym> symbols = entries(symbols_);
  RangeIndex index;
  for (uint32_t i = 0; i < symbols.size(); ++i) {
    const Elf64_Sym& symbol = symbols[i];
    const bool is_wanted = std::ranges::count(types, ELF64_ST_TYPE(symbol.st_info)) != 0;
    if (is_wanted && symbol.st_shndx != SHN_UNDEF) index.add(symbol.st_value, symbol.st_value + symbol.st_size, i);
  }
  index.sort();
  return index;
}

}  // namespace tinyprof::symbols
