#include "runner/detours/symbol_search.h"

#include <algorithm>
#include <cstring>
#include <iterator>

namespace tinyprof::runner {
namespace {

// Small enough to stay in the processor's cache.
constexpr uint64_t strings_piece_bytes = 128 << 10;
constexpr uint64_t symbols_in_piece = 4096;
constexpr uint64_t longest_name = 4096;

struct Candidate {
  uint32_t name;
  uint32_t index;
};

Symbol::Form form_of(std::string_view suffix) {
  const auto has = [&](std::string_view part) { return suffix.find(part) != std::string_view::npos; };
  if (has(".cold")) return Symbol::cold;
  const bool is_clone = has(".part") || has(".isra") || has(".constprop") || has(".specialized") || has(".argelim");
  return is_clone ? Symbol::clone : Symbol::whole;
}

void read_symbols(const symbols::ElfFile& elf, const symbols::Section& table, uint64_t first,
                  std::span<Elf64_Sym> into) {
  elf.file().read(table.offset + first * sizeof(Elf64_Sym), {reinterpret_cast<char*>(into.data()), into.size_bytes()});
}

// By the piece of the string table in which their names begin.
std::vector<std::vector<Candidate>> candidates_of(const symbols::ElfFile& elf, const symbols::Section& table,
                                                  uint64_t string_bytes,
                                                  const std::function<bool(const Elf64_Sym&)>& is_candidate) {
  std::vector<std::vector<Candidate>> pieces(string_bytes / strings_piece_bytes + 1);
  const uint64_t count = table.stored_size / sizeof(Elf64_Sym);
  std::vector<Elf64_Sym> symbols;
  for (uint32_t index = 0; index < count;) {
    symbols.resize(std::min(symbols_in_piece, count - index));
    read_symbols(elf, table, index, symbols);
    for (const Elf64_Sym& symbol : symbols) {
      if (symbol.st_name < string_bytes && is_candidate(symbol))
        pieces[symbol.st_name / strings_piece_bytes].push_back({symbol.st_name, index});
      ++index;
    }
  }
  return pieces;
}

}  // namespace

// Rust's older mangling has dots of its own, in pairs.
std::string_view without_suffix(const char* name) {
  const char* end = name + strcspn(name, ".@");
  while (end[0] == '.' && end[1] == '.') end += 2 + strcspn(end + 2, ".@");
  return {name, end};
}

std::vector<Symbol> find_symbols(const symbols::ElfFile& elf, std::string_view table_name,
                                 const std::function<bool(const Elf64_Sym&)>& is_candidate,
                                 const std::function<bool(const char*)>& is_wanted) {
  const symbols::Section* table = elf.find(table_name);
  if (table == nullptr || table->link >= elf.sections().size()) return {};
  const symbols::Section& strings = elf.sections()[table->link];
  if (std::max(strings.stored_size, table->stored_size) > elf.file().version().size) return {};
  std::vector<Symbol> found;
  std::string text;
  for (const std::vector<Candidate>& candidates : candidates_of(elf, *table, strings.stored_size, is_candidate)) {
    if (candidates.empty()) continue;
    const auto [first, last] = std::ranges::minmax(candidates, {}, &Candidate::name);
    text.resize(std::min<uint64_t>(last.name + longest_name, strings.stored_size) - first.name);
    elf.file().read(strings.offset + first.name, text);
    for (const Candidate& candidate : candidates) {
      const char* name = text.c_str() + (candidate.name - first.name);
      if (!is_wanted(name)) continue;
      Elf64_Sym symbol{};
      read_symbols(elf, *table, candidate.index, {&symbol, 1});
      const std::string_view base = without_suffix(name);
      const Span code{symbol.st_value, symbol.st_value + symbol.st_size};
      found.push_back({std::string(base), form_of(name + base.size()), code, candidate.index});
    }
  }
  return found;
}

std::vector<Symbol> find_symbols(const symbols::ElfFile& elf, const std::function<bool(const Elf64_Sym&)>& is_candidate,
                                 const std::function<bool(const char*)>& is_wanted) {
  std::vector<Symbol> found;
  for (const auto& [file, table] : symbols::symbol_tables_of(elf))
    std::ranges::move(find_symbols(*file, table->name, is_candidate, is_wanted), std::back_inserter(found));
  return found;
}

}  // namespace tinyprof::runner
