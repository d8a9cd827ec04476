#include "shared/symbols/inlined_calls.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "shared/symbols/demangle.h"
#include "shared/symbols/dwarf/dwarf_entries.h"

namespace tinyprof::symbols {
namespace {

// A function's name and line. Its abstract instance would not do, as each unit may have one of its own.
using FunctionKey = std::pair<std::string_view, uint32_t>;

FunctionKey key_of(Dwarf_Die function) {
  const char* name = linkage_name_of(function);
  if (name == nullptr) name = string_of(function, DW_AT_name);
  return {name != nullptr ? name : "", declaring_line(function)};
}

std::string_view source_of(Dwarf_Die unit, SplitUnits& split) {
  const char* name = string_of(split.full_unit(unit), DW_AT_name);
  return name != nullptr ? name : "";
}

bool is_defined_in_header(const FunctionEntry& entry, SplitUnits& split) {
  using std::filesystem::path;
  const std::optional<DeclaringFile> file = entry.function ? declaring_file(entry.unit, *entry.function) : std::nullopt;
  return file && file->name != nullptr &&
         path(file->name).extension() != path(source_of(file->unit, split)).extension();
}

// Whether the unit can have an inlined call whose abstract instance is in another, as after link-time optimisation. Its
// abbreviations tell, and are far shorter than its entries.
bool inlines_from_other_units(Dwarf_Die unit) {
  size_t length = 0;
  for (Dwarf_Off offset = 0;; offset += length) {
    Dwarf_Abbrev* abbreviation = dwarf_getabbrev(&unit, offset, &length);
    if (abbreviation == nullptr || abbreviation == DWARF_END_ABBREV || length == 0) return false;
    if (dwarf_getabbrevtag(abbreviation) != DW_TAG_inlined_subroutine) continue;
    unsigned name = 0;
    unsigned form = 0;
    for (size_t i = 0; dwarf_getabbrevattr(abbreviation, i, &name, &form, nullptr) == 0; ++i) {
      const bool is_within_unit = form >= DW_FORM_ref1 && form <= DW_FORM_ref_udata;
      if (name == DW_AT_abstract_origin && !is_within_unit) return true;
    }
  }
}

std::vector<Dwarf_Die> compilation_units(Dwarf* dwarf) {
  std::vector<Dwarf_Die> units;
  uint8_t type = 0;
  Dwarf_Die unit;
  for (Dwarf_CU* next = nullptr; dwarf_get_units(dwarf, next, &next, nullptr, &type, &unit, nullptr) == 0;) {
    if (type == DW_UT_compile || type == DW_UT_skeleton) units.push_back(unit);
  }
  return units;
}

// The units that can have an inlined call of one of the functions.
std::vector<Dwarf_Die> units_to_search(Dwarf* dwarf, SplitUnits& split, std::span<const FunctionEntry> functions) {
  std::vector<Dwarf_Die> units = compilation_units(dwarf);
  if (std::ranges::any_of(functions, [&](auto& entry) { return is_defined_in_header(entry, split); })) return units;

  std::set<Dwarf_CU*> with_abstract_instance;
  std::set<std::string_view> sources;
  for (auto [unit, function, symbol] : functions) {
    if (!function || dwarf_hasattr(&*function, DW_AT_abstract_origin) != 0) with_abstract_instance.insert(unit.cu);
    sources.insert(source_of(unit, split));
  }
  // ThinLTO puts the abstract instance of a function that it imports in a further unit of the same source, with no
  // code.
  const auto has_imports = [&](Dwarf_Die unit) { return !has_code(unit) && sources.contains(source_of(unit, split)); };
  if (with_abstract_instance.empty() && std::ranges::none_of(units, has_imports)) return {};
  std::erase_if(units, [&](Dwarf_Die unit) {
    return !with_abstract_instance.contains(unit.cu) && !(has_code(unit) && inlines_from_other_units(unit));
  });
  return units;
}

class CallSearch {
 public:
  CallSearch(const SplitUnits& split, std::span<const FunctionEntry> functions, const std::function<bool(Span)>& counts)
      : split_(split), counts_(counts) {
    for (const FunctionEntry& entry : functions) {
      if (entry.function) {
        wanted_.insert(key_of(*entry.function));
      } else if (!entry.symbol.empty()) {
        wanted_symbols_.insert(entry.symbol);
      }
    }
  }

  std::optional<InlinedCall> in(Dwarf_Die unit) {
    search(unit, nullptr, 0);
    return found_;
  }

 private:
  // `caller` is the function with code that `outer` is or lies in, or null.
  char* search(Dwarf_Die outer, const Dwarf_Die* caller, int depth) {
    if (depth > max_nesting) return nullptr;
    return visit_children(outer, [&](Dwarf_Die& die) -> char* {
      if (found_) return nullptr;
      const int tag = dwarf_tag(&die);
      if (is_declaration(tag))
        return search(die, tag == DW_TAG_subprogram && has_code(die) ? &die : nullptr, depth + 1);
      if (tag != DW_TAG_inlined_subroutine) return is_block(tag) ? search(die, caller, depth + 1) : nullptr;
      if (caller != nullptr && is_wanted(die) && !is_wanted(*caller) && counts(*caller)) found_ = {die, *caller};
      return search(die, caller, depth + 1);
    });
  }

  bool is_wanted(Dwarf_Die function) {
    const FunctionKey key = key_of(function);
    if (wanted_.contains(key)) return true;
    if (wanted_symbols_.empty()) return false;
    const auto [entry, is_new] = is_wanted_symbol_.try_emplace(key.first);
    if (is_new) entry->second = wanted_symbols_.contains(function_name(key.first));
    return entry->second;
  }

  // By its first range, which has the entry point. A hooked function's .cold piece is a later one.
  [[nodiscard]] bool counts(Dwarf_Die caller) const {
    std::optional<Span> first;
    split_.for_each_range(caller, [&](Span code) { first = first.value_or(code); });
    return first && counts_(*first);
  }

  const SplitUnits& split_;
  const std::function<bool(Span)>& counts_;
  std::set<FunctionKey> wanted_;
  std::set<std::string_view> wanted_symbols_;
  std::unordered_map<std::string_view, bool> is_wanted_symbol_;  // By mangled name, as demangling is slow.
  std::optional<InlinedCall> found_;
};

}  // namespace

std::optional<InlinedCall> find_inlined_call(Dwarf* dwarf, SplitUnits& split, std::span<const FunctionEntry> functions,
                                             const std::function<bool(Span)>& counts) {
  if (functions.empty()) return std::nullopt;
  CallSearch search(split, functions, counts);
  for (const Dwarf_Die& unit : units_to_search(dwarf, split, functions)) {
    if (!has_code(unit)) continue;
    if (const std::optional<InlinedCall> call = search.in(split.full_unit(unit))) return call;
  }
  return std::nullopt;
}

}  // namespace tinyprof::symbols
