#include "agent/providers/linked_allocator.h"

#include <algorithm>

#include "agent/elf/executable_symbols.h"
#include "agent/providers/allocator_libraries.h"

namespace tinyprof::agent {
namespace {

enum class Family : uint8_t { none, jemalloc, tcmalloc, mimalloc, other };

// Whose function an entry point's name says that it is. `none` for a standard name.
Family family_of_entry_point(const char* name) {
  if (starts_with(name, "je_") || ends_with(name, "allocx") || equal(name, "mallctl")) return Family::jemalloc;
  if (starts_with(name, "tc_")) return Family::tcmalloc;
  if (starts_with(name, "mi_")) return Family::mimalloc;
  return starts_with(name, "scalable_") || starts_with(name, "__TBB_") ? Family::other : Family::none;
}

// Local functions are listed under the name of their source or object file, unless link-time optimisation has merged
// the files.
Family family_of_local_function(const char* file, const char* name) {
  if (starts_with(file, "jemalloc.")) return Family::jemalloc;
  if (starts_with(file, "tcmalloc.") || ends_with(file, "-tcmalloc.o")) return Family::tcmalloc;
  const bool may_be_mimalloc = starts_with(file, "alloc.") || starts_with(file, "static.");
  return may_be_mimalloc && starts_with(name, "mi_") ? Family::mimalloc : Family::none;
}

// ThinLTO keeps the files apart, and renames the local symbols that inlined code needs from another.
bool shows_inlined_allocator(const char* name) {
  constexpr const char* prefixes[] = {"mi_", "_mi_", "je_", "_rjem_", "_ZN8tcmalloc"};
  if (std::ranges::none_of(prefixes, [=](const char* prefix) { return starts_with(name, prefix); })) return false;
  while (*name != '\0' && *name != '.') ++name;
  return starts_with(name, ".llvm.");
}

// A program may define these itself: operators that it inlines in places, or an unrelated function of that name.
bool may_be_programs_own(const char* name) {
  return starts_with(name, "_Z") || equal(name, "cfree") || equal(name, "vfree") || equal(name, "_aligned_malloc");
}

// An executable has many symbols, so a bit for the hash of each entry point's name rules most of them out.
class EntryPointIndex {
 public:
  void build() {
    each_entry_point([this](const EntryPoints&, const char* name) {
      bits_[hash(name) / 8] |= static_cast<uint8_t>(1 << hash(name) % 8);
    });
  }
  const EntryPoints* find(const char* name) const {
    const EntryPoints* found = nullptr;
    if (const uint16_t bit = hash(name); (bits_[bit / 8] >> bit % 8 & 1) == 0) return found;
    each_entry_point([&](const EntryPoints& kind, const char* other) { found = equal(name, other) ? &kind : found; });
    return found;
  }

 private:
  static uint16_t hash(const char* name) {
    uint16_t hash = 0;
    for (unsigned at = 0; at < max_entry_point_name && name[at] != '\0'; ++at)
      hash = static_cast<uint16_t>(hash * 33 + name[at]);
    return hash;
  }

  uint8_t bits_[(1 << 16) / 8]{};
};
constinit EntryPointIndex entry_point_index;

struct LinkedAllocator {
  Family family = Family::none;
  bool has_jemalloc_operators = false;
  // The first and the last entry point that has a name of the allocator's own.
  uint64_t first = ~0ULL;
  uint64_t last = 0;

  [[nodiscard]] bool owns(const Elf64_Sym& symbol, const char* name) const {
    if (const Family named = family_of_entry_point(name); named != Family::none) return named == family;
    return !may_be_programs_own(name) || (symbol.st_value >= first && symbol.st_value <= last) ||
           (has_jemalloc_operators && starts_with(name, "_Z"));
  }
};

// Calls visit(const Elf64_Sym&, const char* name, const EntryPoints&).
void each_function_named_as_entry_point(const ExecutableSymbols& symbols, auto visit) {
  symbols.for_each([&](const Elf64_Sym& symbol, const char* name) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) return;
    if (const EntryPoints* kind = entry_point_index.find(name)) visit(symbol, name, *kind);
  });
}

LinkedAllocator recognise_allocator(const ExecutableSymbols& symbols) {
  LinkedAllocator allocator;
  const char* file = "";
  bool is_inlined = false;
  symbols.for_each([&](const Elf64_Sym& symbol, const char* name) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FILE) file = base_name(name);
    is_inlined |= shows_inlined_allocator(name);
    if (symbol.st_info != ELF64_ST_INFO(STB_LOCAL, STT_FUNC)) return;
    if (allocator.family == Family::none) allocator.family = family_of_local_function(file, name);
    allocator.has_jemalloc_operators |= starts_with(file, "jemalloc_cpp.");
  });
  if (is_inlined || allocator.family == Family::none) return {};
  each_function_named_as_entry_point(symbols, [&](const Elf64_Sym& symbol, const char* name, const EntryPoints&) {
    if (family_of_entry_point(name) != allocator.family) return;
    allocator.first = std::min(allocator.first, symbol.st_value);
    allocator.last = std::max(allocator.last, symbol.st_value);
  });
  // With none, it was built with a prefix that is not known.
  return allocator.last == 0 ? LinkedAllocator{} : allocator;
}

}  // namespace

bool find_linked_entry_points() {
  const ElfImage executable(executable_map());
  if (executable.definition("malloc") == nullptr) return false;
  const ExecutableSymbols symbols;
  entry_point_index.build();
  const LinkedAllocator allocator = recognise_allocator(symbols);
  if (allocator.family == Family::none) return false;
  bool has_room = true;
  each_function_named_as_entry_point(symbols, [&](const Elf64_Sym& symbol, const char* name, const EntryPoints& kind) {
    const uint64_t address = executable.bias() + symbol.st_value;
    if (allocator.owns(symbol, name)) has_room &= add_function({executable.map(), symbol, &kind, address, address});
  });
  if (!has_room) forget_entry_points(executable.map());
  return has_room;
}

}  // namespace tinyprof::agent
