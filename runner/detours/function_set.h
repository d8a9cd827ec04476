// The functions of a heap or a pool, as a module's symbols give them, and the detours that are planned for them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "runner/detours/module_code.h"
#include "runner/detours/symbol_search.h"
#include "shared/ledger/model/allocator_note.h"
#include "shared/protocol/detours.h"

namespace tinyprof::runner {

struct FunctionSet {
  struct Entry {
    Symbol symbol;
    protocol::EntryKind kind;
    bool returns_two_words = false;
  };

  // The first name of a function counts.
  void add(const Symbol& symbol, protocol::EntryKind kind, bool returns_two_words = false);

  std::vector<Entry> entries;
  // What only the entries should call: their slow paths and clones. Any other caller has a copy of an entry inlined.
  std::vector<Symbol> inner;
  std::set<uint64_t> hooked_imports;  // The GOT entries of heap functions in other modules.
};

// A heap or a pool in one module. Its addresses are the file's.
struct DetourSet {
  std::string pool;  // Its name. Empty for a heap.
  ledger::AllocatorFamily family = ledger::AllocatorFamily::other;
  bool has_malloc = false;
  bool is_known = false;  // The symbols show one of the families.
  // Not so for a known allocator, which is judged by the callers of its slow paths.
  bool needs_search_for_inlined = true;
  bool is_asked_for = true;  // Not so for GLib's slices, without which no figure of the heap is wrong.
  std::vector<protocol::PlannedDetour> detours;
  std::vector<Span> functions;  // Those that get them.
  std::string obstacle;         // Why some or all have none, as in "`free` is too short for a jump".
};

// Fills in the detours, and any obstacle. `names` is the file that has the module's symbols. Throws Error.
void plan_detours(const FunctionSet& functions, const ModuleCode& code, const symbols::ElfFile& names, DetourSet& set);

// The obstacle of a function that is called in a way that no hook sees.
std::string inlined_into(const std::string& function, const std::string& caller);

}  // namespace tinyprof::runner
