// Recognises an allocator that is built into a module by its symbols, and picks its entry points.
#pragma once

#include <span>
#include <string_view>

#include "runner/detours/function_set.h"

namespace tinyprof::runner {

// Whether heap_functions_of() needs a symbol of this name.
bool may_be_heap_function(const char* name);

struct HeapFunctions : FunctionSet {
  ledger::AllocatorFamily family = ledger::AllocatorFamily::other;
  bool has_malloc = false;
  bool is_known = false;
};

// `imports` are the module's undefined symbols. There are no entries if it has no heap of its own.
HeapFunctions heap_functions_of(std::span<const Symbol> symbols, std::span<const Symbol> imports, bool is_executable,
                                const ModuleCode& code);

// Whether the name is like those of the known allocators' inner functions.
bool is_allocators_function(std::string_view name);

}  // namespace tinyprof::runner
