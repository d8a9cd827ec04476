#include "runner/detours/heap_functions.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <optional>

#include "runner/detours/control_flow.h"
#include "shared/attribution/allocator_symbols.h"
#include "shared/attribution/pattern.h"

namespace tinyprof::runner {
namespace {

using ledger::AllocatorFamily;
using protocol::Effect;
using protocol::EntryKind;

struct Family {
  AllocatorFamily id;
  std::string_view prefix;  // Of its names in the tables of entry points.
  // A module has the allocator if it has one of each. A linker drops the functions that nothing calls.
  std::array<std::string_view, 5> allocating;
  std::array<std::string_view, 4> freeing;
};

// jemalloc is built with any prefix, which stands in place of "je_".
// clang-format off
constexpr auto families = std::to_array<Family>({
    {AllocatorFamily::jemalloc, "je_", {"malloc", "mallocx", "calloc"}, {"free", "dallocx", "sdallocx"}},
    {AllocatorFamily::mimalloc, "mi_", {"malloc", "malloc_aligned", "zalloc_aligned", "new", "heap_malloc"}, {"free"}},
    {AllocatorFamily::tcmalloc, "tc_", {"malloc", "new"}, {"free", "delete", "delete_sized"}},
    {AllocatorFamily::other, "TCMallocInternal", {"Malloc", "New"}, {"Free", "Delete", "DeleteSized"}}});
constexpr auto usual_jemalloc_prefixes = std::to_array<std::string_view>({"je_", "_rjem_"});

// Those of Google's tcmalloc, which is only ever built in. Most also have a standard name.
constexpr protocol::EntryPoints google_entry_points[] = {
    {Effect::allocates, Call::malloc, "n", "TCMallocInternalMalloc"},
    {Effect::allocates, Call::calloc, "nn", "TCMallocInternalCalloc"},
    {Effect::allocates, Call::operator_new, "n",
     "TCMallocInternalNew _Znwm12__hot_cold_t _ZnwmRKSt9nothrow_t12__hot_cold_t"},
    {Effect::allocates, Call::operator_new, "na",
     "_ZnwmSt11align_val_t12__hot_cold_t _ZnwmSt11align_val_tRKSt9nothrow_t12__hot_cold_t"},
    {Effect::allocates, Call::operator_new_array, "n", "_Znam12__hot_cold_t _ZnamRKSt9nothrow_t12__hot_cold_t"},
    {Effect::allocates, Call::operator_new_array, "na",
     "_ZnamSt11align_val_t12__hot_cold_t _ZnamSt11align_val_tRKSt9nothrow_t12__hot_cold_t"},
    {Effect::frees, Call::free, "p", "TCMallocInternalFree TCMallocInternalFreeSized TCMallocInternalSdallocx"},
    {Effect::frees, Call::operator_delete, "p", "TCMallocInternalDelete TCMallocInternalDeleteSized"},
    {Effect::reallocates, Call::realloc, "pn", "TCMallocInternalRealloc"},
    {Effect::reallocates, Call::reallocarray, "pnn", "TCMallocInternalReallocArray"}};
// These return the block and its usable size.
constexpr protocol::EntryPoints size_returning_entry_points[] = {
    {Effect::allocates, Call::operator_new, "n",
     "tcmalloc_size_returning_operator_new tcmalloc_size_returning_operator_new_nothrow __size_returning_new "
     "tcmalloc_size_returning_operator_new_hot_cold tcmalloc_size_returning_operator_new_hot_cold_nothrow "
     "__size_returning_new_hot_cold"},
    {Effect::allocates, Call::operator_new, "na",
     "tcmalloc_size_returning_operator_new_aligned tcmalloc_size_returning_operator_new_aligned_nothrow "
     "tcmalloc_size_returning_operator_new_aligned_hot_cold __size_returning_new_aligned "
     "tcmalloc_size_returning_operator_new_aligned_hot_cold_nothrow __size_returning_new_aligned_hot_cold"}};

// Where a fast path goes when it cannot finish. jemalloc's may have a prefix.
constexpr auto slow_paths = std::to_array<std::string_view>({
    "malloc_default", "free_default", "sdallocx_default", "sdallocx_noflags",
    "_mi_malloc_generic", "_mi_free_generic", "mi_free_generic", "mi_free_generic_local", "mi_free_generic_mt"});
// A program may have an unrelated function of such a name, or its own copy of libc's, which calls malloc.
constexpr auto doubtful_names = std::to_array<std::string_view>({
    "cfree", "vfree", "_aligned_malloc", "strdup", "strndup", "__strdup", "__strndup", "realpath", "reallocf",
    "reallocarr"});
// clang-format on

// CPython carries a mimalloc that it leaves unused by default, and otherwise calls through its own allocator.
constexpr std::string_view python_sign = "Py_Initialize";

bool is_operator(std::string_view name) { return name.starts_with("_Zn") || name.starts_with("_Zd"); }

bool is_slow_path(std::string_view name) {
  return std::ranges::any_of(slow_paths, [&](std::string_view path) {
    if (!name.ends_with(path)) return false;
    const std::string_view prefix = name.substr(0, name.size() - path.size());
    return prefix.empty() || prefix.ends_with("je_") || prefix.ends_with("_rjem_");
  });
}

struct WantedNames {
  WantedNames() {
    const auto add = [this](const EntryKind&, std::string_view name) {
      whole.emplace(name);
      if (name.starts_with("je_")) last_words.emplace(name.substr(name.rfind('_')));
    };
    protocol::each_entry_point(add);
    protocol::each_entry_point(add, google_entry_points);
    protocol::each_entry_point(add, size_returning_entry_points);
    whole.emplace(python_sign);
    for (const std::string_view name : slow_paths) whole.emplace(name);
    last_words.insert({"_default", "_noflags"});
  }

  absl::flat_hash_set<std::string> whole;
  absl::flat_hash_set<std::string> last_words;  // Of jemalloc's, from the last underscore.
};

class HeapFinder {
 public:
  explicit HeapFinder(std::span<const Symbol> symbols) {
    for (const Symbol& symbol : symbols) by_name_.emplace(symbol.name, &symbol);
  }

  [[nodiscard]] const Symbol* find(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

  // The prefixes that the family's functions have here.
  [[nodiscard]] std::set<std::string> prefixes_of(const Family& family) const {
    std::set<std::string> prefixes{std::string(family.prefix)};
    if (family.id == AllocatorFamily::mimalloc && find(python_sign) != nullptr) return {};
    if (family.id == AllocatorFamily::jemalloc) {
      prefixes.insert(usual_jemalloc_prefixes.begin(), usual_jemalloc_prefixes.end());
      constexpr std::string_view sign = "mallocx";
      for (const auto& [name, symbol] : by_name_) {
        if (name.ends_with(sign)) prefixes.emplace(name.substr(0, name.size() - sign.size()));
        if (name.ends_with("malloc_default") && is_slow_path(name)) prefixes.emplace();
      }
    }
    std::erase_if(prefixes, [&](const std::string& prefix) {
      const auto has = [&](std::string_view name) { return !name.empty() && find(prefix + std::string(name)); };
      return std::ranges::none_of(family.allocating, has) || std::ranges::none_of(family.freeing, has);
    });
    return prefixes;
  }

  void add_to(FunctionSet& set, std::string_view name, const EntryKind& kind, bool returns_two_words = false) const {
    for (auto [at, end] = by_name_.equal_range(name); at != end; ++at) set.add(*at->second, kind, returns_two_words);
  }

 private:
  std::multimap<std::string_view, const Symbol*> by_name_;
};

const Family* family_of_name(std::string_view name) {
  const auto* family = std::ranges::find_if(families, [&](const Family& one) { return name.starts_with(one.prefix); });
  return family == families.end() ? nullptr : family;
}

}  // namespace

bool may_be_heap_function(const char* name) {
  static const WantedNames wanted;
  // Most symbols of a large program are mangled, and long.
  if (name[0] == '_' && (name[1] == 'R' || (name[1] == 'Z' && name[2] != 'n' && name[2] != 'd'))) return false;
  const std::string_view base = without_suffix(name);
  const size_t last_word = base.rfind('_');
  const auto has = [](const auto& names, std::string_view text) {
    return names.contains(absl::string_view(text.data(), text.size()));
  };
  return has(wanted.whole, base) || (last_word != base.npos && has(wanted.last_words, base.substr(last_word)));
}

bool is_allocators_function(std::string_view name) {
  return belongs_to_allocator(name) || is_operator(name) ||
         matches_any({"*_je_*", "*allocx*", "*fallback_impl*", "*newImpl*", "*DeleteImpl*", "*handleOOM*"}, name);
}

HeapFunctions heap_functions_of(std::span<const Symbol> symbols, std::span<const Symbol> imports, bool is_executable,
                                const ModuleCode& code) {
  const HeapFinder finder(symbols);
  HeapFunctions heap;
  std::map<const Family*, std::set<std::string>> prefixes;
  for (const Family& family : families) {
    if (std::set<std::string> own = finder.prefixes_of(family); !own.empty()) prefixes[&family] = std::move(own);
  }
  const bool is_known = heap.is_known = !prefixes.empty();
  heap.has_malloc = finder.find("malloc") != nullptr;
  const AllocatorFamily first = is_known ? prefixes.begin()->first->id : AllocatorFamily::other;
  if (prefixes.size() == 1) heap.family = first;
  const bool takes_standard = (heap.has_malloc || finder.find("mallocx") != nullptr) && (is_executable || is_known);
  const bool takes_doubtful = takes_standard && is_known && (prefixes.size() > 1 || first != AllocatorFamily::jemalloc);

  // The operators of a C++ library that is linked statically only call malloc, as do most that a program defines.
  // Their callers may have them inlined, so malloc's hook is the better one.
  bool takes_operators = takes_standard || (is_executable && is_known);
  if (const Symbol* plain_new = is_executable ? finder.find("_Znwm") : nullptr) {
    std::vector<uint32_t> indexes;
    protocol::each_entry_point([&](const EntryKind&, std::string_view name) {
      const auto import = std::ranges::find(imports, name, &Symbol::name);
      if (import != imports.end()) indexes.push_back(import->index);
    });
    for (const uint64_t entry : code.got_entries_of(indexes)) heap.hooked_imports.insert(entry);
    takes_operators |= !always_calls(code, plain_new->code.start, heap.hooked_imports);
  }

  const auto add = [&](const EntryKind& kind, std::string_view name) {
    if (const Family* family = family_of_name(name)) {
      for (const std::string& prefix : prefixes[family])
        finder.add_to(heap, prefix + std::string(name.substr(family->prefix.size())), kind);
    } else if (is_operator(name)                               ? takes_operators
               : std::ranges::count(doubtful_names, name) != 0 ? takes_doubtful
                                                               : takes_standard) {
      finder.add_to(heap, name, kind);
    }
  };
  protocol::each_entry_point(add);
  protocol::each_entry_point(add, google_entry_points);
  const auto add_size_returning = [&](const EntryKind& kind, const char* name) {
    finder.add_to(heap, name, kind, true);
  };
  if (takes_operators) protocol::each_entry_point(add_size_returning, size_returning_entry_points);
  std::ranges::copy_if(symbols, std::back_inserter(heap.inner), [&](const Symbol& symbol) {
    return is_known && symbol.form != Symbol::cold && is_slow_path(symbol.name);
  });
  return heap;
}

}  // namespace tinyprof::runner
