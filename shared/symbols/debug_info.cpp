#include "shared/symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <filesystem>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "shared/symbols/demangle.h"
#include "shared/symbols/dwarf/dropped_code.h"
#include "shared/symbols/dwarf/dwarf_entries.h"
#include "shared/symbols/dwarf/range_index.h"
#include "shared/symbols/inlined_calls.h"
#include "shared/symbols/split_units.h"

namespace tinyprof::symbols {
namespace {

constexpr uint32_t none = RangeIndex::none;

// Moves `die` to the entry that it is an instance or the definition of, if there is one.
bool step_to_origin(Dwarf_Die& die) {
  for (const unsigned name : {DW_AT_abstract_origin, DW_AT_specification, DW_AT_signature}) {
    Dwarf_Attribute attribute;
    const auto origin = dwarf_attr(&die, name, &attribute) != nullptr ? referenced_by(attribute) : std::nullopt;
    if (!origin) continue;
    die = *origin;
    return true;
  }
  return false;
}

void add_ranges(RangeIndex& index, const SplitUnits& split, Dwarf_Die die, uint32_t value) {
  if (has_code(die)) split.for_each_range(die, [&](Span code) { index.add(code.start, code.end, value); });
}

// The entries of some kinds below one entry, as a tree.
class Scopes {
 public:
  enum class Kinds : uint8_t { declarations, inlined_calls };  // The first are namespaces, types and functions.

  struct Scope {
    void* entry;  // Dwarf_Die::addr
    uint32_t parent;
  };

  Scopes(const SplitUnits& split, Dwarf_Die root, Kinds kinds) : split_(split), unit_(root.cu), kinds_(kinds) {
    add_children(root, none, 0);
    code_.sort();
  }

  [[nodiscard]] const Scope* at(uint64_t address) const { return get(code_.find(address)); }
  // gold gives a dropped function its offset in the dropped section, which may be an address of live code. The live
  // function is the one that agrees with the symbol table.
  [[nodiscard]] const Scope* function_at(uint64_t address, const FunctionSymbol* symbol) const {
    const auto agrees = [&](Span code, uint32_t) { return symbol != nullptr && code == symbol->code; };
    const Scope* function = get(code_.find_if(address, agrees));
    return function != nullptr ? function : at(address);
  }
  [[nodiscard]] const Scope* parent(const Scope& scope) const { return get(scope.parent); }
  [[nodiscard]] const Scope* parent(const Dwarf_Die& die) const {
    const auto found = std::ranges::lower_bound(scopes_, die.addr, {}, &Scope::entry);
    return found != scopes_.end() && found->entry == die.addr ? parent(*found) : nullptr;
  }
  [[nodiscard]] Dwarf_Die die(const Scope& scope) const {
    Dwarf_Die die{};
    die.addr = scope.entry;
    die.cu = unit_;
    return die;
  }

 private:
  [[nodiscard]] const Scope* get(uint32_t index) const { return index == none ? nullptr : &scopes_[index]; }

  char* add_children(Dwarf_Die outer, uint32_t parent, int depth) {
    if (depth > max_nesting) return nullptr;
    return visit_children(outer, [&](Dwarf_Die& die) -> char* {
      const int tag = dwarf_tag(&die);
      if (is_block(tag)) return add_children(die, parent, depth + 1);
      if (kinds_ == Kinds::inlined_calls ? tag != DW_TAG_inlined_subroutine : !is_declaration(tag)) return nullptr;
      if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
        add_ranges(code_, split_, die, static_cast<uint32_t>(scopes_.size()));
      scopes_.push_back({die.addr, parent});
      return add_children(die, static_cast<uint32_t>(scopes_.size() - 1), depth + 1);
    });
  }

  const SplitUnits& split_;
  Dwarf_CU* unit_;
  Kinds kinds_;
  std::vector<Scope> scopes_;  // In file order, so a parent comes before its children.
  RangeIndex code_;
};

// Which unit describes an address.
class Units {
 public:
  Units(const DwarfImage& image, const SplitUnits& split)
      : dwarf_(image.dwarf()), split_(split), line_tables_(image.section(".debug_line")) {
    Dwarf_Aranges* table = nullptr;
    size_t count = 0;
    if (dwarf_getaranges(dwarf_, &table, &count) != 0) return;
    for (size_t i = 0; i < count; ++i) {
      Dwarf_Addr low = 0;
      Dwarf_Word length = 0;
      dwarf_getarangeinfo(dwarf_onearange(table, i), &low, &length, &offsets_.emplace_back());
      listed_.add(low, low + length, static_cast<uint32_t>(i));
    }
    listed_.sort();
  }

  // The ranges of a unit's dropped code may hold the address too, but only the right unit has a line for it.
  std::optional<Dwarf_Die> at(uint64_t address) {
    Dwarf_Die die;
    const auto has_line = [&](Span, uint32_t unit) {
      if (dwarf_offdie(dwarf_, offsets_[unit], &die) == nullptr) return false;
      prepare_lines(die);
      return dwarf_getsrc_die(&die, address) != nullptr;
    };
    if (listed_.find_if(address, has_line) == none && unlisted().find_if(address, has_line) == none)
      return std::nullopt;
    return die;
  }

 private:
  void prepare_lines(Dwarf_Die unit) {
    const std::optional<Dwarf_Word> table = number_of(unit, DW_AT_stmt_list);
    if (table && prepared_tables_.insert(*table).second) move_dropped_sequences(line_tables_, *table);
  }

  // Clang leaves its units out of .debug_aranges, also in a file that has the section for GCC's.
  const RangeIndex& unlisted() {
    if (unlisted_) return *unlisted_;
    RangeIndex& index = unlisted_.emplace();
    std::vector<Dwarf_Off> listed = offsets_;
    std::ranges::sort(listed);
    uint8_t type = 0;
    Dwarf_Die die;
    for (Dwarf_CU* unit = nullptr; dwarf_get_units(dwarf_, unit, &unit, nullptr, &type, &die, nullptr) == 0;) {
      const bool may_have_code = type == DW_UT_compile || type == DW_UT_skeleton;
      if (!may_have_code || std::ranges::binary_search(listed, dwarf_dieoffset(&die))) continue;
      add_ranges(index, split_, die, static_cast<uint32_t>(offsets_.size()));
      offsets_.push_back(dwarf_dieoffset(&die));
    }
    index.sort();
    return index;
  }

  Dwarf* dwarf_;
  const SplitUnits& split_;
  std::span<char> line_tables_;
  std::unordered_set<Dwarf_Word> prepared_tables_;
  std::vector<Dwarf_Off> offsets_;
  RangeIndex listed_;
  std::optional<RangeIndex> unlisted_;
};

// Where a variable of static storage lies.
std::optional<uint64_t> address_of(Dwarf_Die variable) {
  Dwarf_Attribute location;
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  if (dwarf_attr(&variable, DW_AT_location, &location) == nullptr ||
      dwarf_getlocation(&location, &steps, &count) != 0 || count != 1) {
    return std::nullopt;
  }
  if (steps->atom == DW_OP_addr) return steps->number;
  Dwarf_Attribute indexed;
  Dwarf_Addr address = 0;
  const bool is_indexed = (steps->atom == DW_OP_addrx || steps->atom == DW_OP_GNU_addr_index) &&
                          dwarf_getlocation_attr(&location, steps, &indexed) == 0 &&
                          dwarf_formaddr(&indexed, &address) == 0;
  return is_indexed ? std::optional(address) : std::nullopt;
}

// Whether a function of a split unit is from another build than its skeleton. GCC's id of a unit changes with any edit,
// but LLVM's covers only names and types.
bool is_stale(const SplitUnits& split, Dwarf_Die skeleton, Dwarf_Die function, const FunctionSymbol* symbol) {
  Dwarf_Die unit;
  const char* producer = dwarf_diecu(&function, &unit, nullptr, nullptr) ? string_of(unit, DW_AT_producer) : nullptr;
  if (producer != nullptr && std::string_view(producer).starts_with("GNU ")) return false;
  std::vector<Span> parts;
  split.for_each_range(function, [&](Span part) { parts.push_back(part); });
  if (parts.size() != 1) return false;
  const Span code = parts.front();
  if (symbol != nullptr && symbol->code != code) return true;

  // A prologue has the line of the opening brace, which cannot come before the function's name.
  Dwarf_Line* row = dwarf_getsrc_die(&skeleton, code.start);
  const std::optional<DeclaringFile> file = declaring_file(skeleton, function);
  int line = 0;
  bool is_past_prologue = false;
  if (!file || dwarf_lineno(row, &line) != 0 || dwarf_lineprologueend(row, &is_past_prologue) != 0) return false;
  return !is_past_prologue && line != 0 && dwarf_linesrc(row, nullptr, nullptr) == file->name &&
         static_cast<uint32_t>(line) < declaring_line(function);
}

bool is_c(Dwarf_Die unit) {
  constexpr int c17 = 0x2c;
  const int language = dwarf_srclang(&unit);
  return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 || language == DW_LANG_C11 ||
         language == c17;
}

}  // namespace

class DebugInfo::Index {
 public:
  Index(const DwarfImage& image, SplitFiles files)
      : dwarf_(image.dwarf()), split_(image, std::move(files)), units_(image, split_) {}

  [[nodiscard]] bool uses_split_files() const { return split_.files().was_searched(); }

  std::vector<ledger::SourceFrame> frames_at(uint64_t address, const FunctionSymbol* symbol) {
    const std::optional<Dwarf_Die> unit = units_.at(address);
    if (!unit) return {};
    std::vector<ledger::SourceFrame> frames{line_at(*unit, address)};
    const Dwarf_Die full_unit = split_.full_unit(*unit);
    const Scopes& scopes = scopes_of(full_unit);
    Name name;
    const Scopes::Scope* function = scopes.function_at(address, symbol);
    if (function != nullptr && (full_unit.cu == unit->cu || !is_stale(split_, *unit, scopes.die(*function), symbol))) {
      const Dwarf_Die die = scopes.die(*function);
      const Scopes& calls = calls_.try_emplace(die.addr, split_, die, Scopes::Kinds::inlined_calls).first->second;
      for (const Scopes::Scope* call = calls.at(address); call != nullptr; call = calls.parent(*call)) {
        frames.back().function = name_of(calls.die(*call), 0).text;
        frames.push_back(call_site(*unit, calls.die(*call)));
      }
      name = name_of(die, 0);
    }
    // A symbol has the parameters of a static C++ function, and the public alias of a C library's __function.
    const bool complete = name.from_linkage || (is_c(full_unit) && !name.text.empty() && name.text[0] != '_');
    frames.back().function = complete || symbol == nullptr ? name.text : symbol->name;
    return frames;
  }

  void locate(Variable& variable) {
    if (!std::exchange(has_variables_, true)) {
      Dwarf_Die unit;
      for (Dwarf_CU* next = nullptr; dwarf_get_units(dwarf_, next, &next, nullptr, nullptr, &unit, nullptr) == 0;) {
        if (unit.addr != nullptr) add_variables(unit, split_.full_unit(unit), 0);
      }
    }
    const auto found = variables_.find(variable.span.start);
    if (found == variables_.end()) return;
    auto [unit, die] = found->second;
    const std::optional<DeclaringFile> file = declaring_file(unit, die);
    const uint32_t line = declaring_line(die);
    if (!file || line == 0) return;
    variable.file = path_of(file->unit, file->name);
    variable.line = line;
  }

  std::optional<InlinedCopy> inlined_copy(std::span<const Span> hooked, SymbolTable* symbols) {
    std::vector<FunctionEntry> functions;
    for (const Span& code : hooked) {
      const std::optional<Dwarf_Die> unit = units_.at(code.start);
      if (!unit) continue;
      const Scopes& scopes = scopes_of(split_.full_unit(*unit));
      const FunctionSymbol* symbol = symbols != nullptr ? symbols->function_at(code.start) : nullptr;
      const Scopes::Scope* function = scopes.function_at(code.start, symbol);
      functions.push_back({*unit, function != nullptr ? std::optional(scopes.die(*function)) : std::nullopt,
                           symbol != nullptr ? symbol->name : ""});
    }
    const std::optional<InlinedCall> found = find_inlined_call(dwarf_, split_, functions, [&](Span code) {
      const auto holds_it = [&](const Span& function) { return function.contains(code.start); };
      return std::ranges::none_of(hooked, holds_it) && is_live(code, symbols);
    });
    if (!found) return std::nullopt;
    return InlinedCopy{name_of(found->call, 0).text, name_of(found->caller, 0).text};
  }

 private:
  // Whether the linker kept the function that DWARF places at `code`. See Scopes::function_at.
  bool is_live(Span code, SymbolTable* symbols) {
    if (is_tombstone(code.start)) return false;
    const FunctionSymbol* symbol = symbols != nullptr ? symbols->function_at(code.start) : nullptr;
    return symbol != nullptr ? symbol->code == code : units_.at(code.start).has_value();
  }

  char* add_variables(Dwarf_Die unit, Dwarf_Die outer, int depth) {
    if (depth > max_nesting) return nullptr;
    return visit_children(outer, [&](Dwarf_Die& die) -> char* {
      const int tag = dwarf_tag(&die);
      if (const auto address = tag == DW_TAG_variable ? address_of(die) : std::nullopt)
        variables_.try_emplace(*address, unit, die);
      const bool may_have_variables =
          tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block;
      return may_have_variables ? add_variables(unit, die, depth + 1) : nullptr;
    });
  }

  struct Name {
    std::string text;
    bool from_linkage = false;
  };

  const Scopes& scopes_of(Dwarf_Die unit) {
    return scopes_.try_emplace(unit.cu, split_, unit, Scopes::Kinds::declarations).first->second;
  }

  const Name& name_of(Dwarf_Die die, int depth) {
    const char* linkage = linkage_name_of(die);
    if (linkage != nullptr && is_mangled(linkage)) {
      const auto [entry, is_new] = names_.try_emplace(linkage);
      if (is_new) entry->second = {function_name(linkage), true};
      return entry->second;
    }
    for (int steps = 0; steps < max_nesting && step_to_origin(die);) ++steps;
    const auto [entry, is_new] = names_.try_emplace(die.addr);
    Name& name = entry->second;
    if (is_new && depth < max_nesting) name.text = qualified_name(die, depth);
    return name;
  }

  // For what has no linkage name: GCC gives none to static functions, lambdas and templates of them.
  std::string qualified_name(Dwarf_Die declaration, int depth) {
    const int tag = dwarf_tag(&declaration);
    const char* own = string_of(declaration, DW_AT_name);
    if (own == nullptr && tag == DW_TAG_subprogram) return {};
    if (own == nullptr) own = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
    Dwarf_Die unit;
    if (dwarf_diecu(&declaration, &unit, nullptr, nullptr) == nullptr || is_c(unit)) return own;
    const Scopes& scopes = scopes_of(unit);
    const Scopes::Scope* outer = scopes.parent(declaration);
    if (outer == nullptr) return own;
    const std::string& prefix = name_of(scopes.die(*outer), depth + 1).text;
    return prefix.empty() ? own : prefix + "::" + own;
  }

  ledger::SourceFrame line_at(Dwarf_Die unit, uint64_t address) {
    Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
    int line = 0;
    int column = 0;
    if (row == nullptr || dwarf_lineno(row, &line) != 0 || dwarf_linecol(row, &column) != 0) return {};
    return {"", path_of(unit, dwarf_linesrc(row, nullptr, nullptr)), static_cast<uint32_t>(line),
            static_cast<uint32_t>(column)};
  }

  ledger::SourceFrame call_site(Dwarf_Die unit, Dwarf_Die call) {
    Dwarf_Files* files = nullptr;
    const std::optional<Dwarf_Word> file = number_of(call, DW_AT_call_file);
    if (!file || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return {};
    return {"", path_of(unit, dwarf_filesrc(files, *file, nullptr, nullptr)),
            static_cast<uint32_t>(number_of(call, DW_AT_call_line).value_or(0)),
            static_cast<uint32_t>(number_of(call, DW_AT_call_column).value_or(0))};
  }

  const std::string& path_of(Dwarf_Die unit, const char* file) {
    const auto [entry, is_new] = paths_.try_emplace(file);
    if (is_new && file != nullptr) {
      // A relative folder is a distribution's stand-in for its build tree, and is already part of `file`.
      const char* folder = string_of(unit, DW_AT_comp_dir);
      const std::filesystem::path base = folder != nullptr && folder[0] == '/' ? folder : "";
      entry->second = (base / file).lexically_normal();
    }
    return entry->second;
  }

  Dwarf* dwarf_;
  SplitUnits split_;
  Units units_;
  bool has_variables_ = false;
  std::unordered_map<uint64_t, std::pair<Dwarf_Die, Dwarf_Die>> variables_;  // The unit and the entry, by address.
  std::unordered_map<Dwarf_CU*, Scopes> scopes_;
  std::unordered_map<const void*, Scopes> calls_;  // By function.
  std::unordered_map<const void*, Name> names_;    // By the address of the linkage name, or else of the declaration.
  std::unordered_map<const char*, std::string> paths_;
};

DebugInfo::DebugInfo(std::unique_ptr<DwarfImage> image, std::unique_ptr<DwarfImage> supplement, SplitFiles split_files)
    : supplement_(std::move(supplement)), image_(std::move(image)) {
  if (supplement_) dwarf_setalt(image_->dwarf(), supplement_->dwarf());
  index_ = std::make_unique<Index>(*image_, std::move(split_files));
}

DebugInfo::~DebugInfo() = default;

std::vector<ledger::SourceFrame> DebugInfo::frames_at(uint64_t address, const FunctionSymbol* symbol) {
  return index_->frames_at(address, symbol);
}

bool DebugInfo::uses_split_files() const { return index_->uses_split_files(); }

void DebugInfo::locate(Variable& variable) { index_->locate(variable); }

std::optional<InlinedCopy> DebugInfo::inlined_copy(std::span<const Span> hooked, SymbolTable* symbols) {
  return index_->inlined_copy(hooked, symbols);
}

}  // namespace tinyprof::symbols
