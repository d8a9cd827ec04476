// Finds the functions of a pool among a module's symbols, by the names that a user would write.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "runner/detours/function_set.h"
#include "runner/plan/pool.h"
#include "shared/attribution/wrappers.h"

namespace tinyprof::runner {

// A symbol, or a C++ or Rust name with or without its template arguments and parameters.
class FunctionName {
 public:
  explicit FunctionName(std::string typed);
  [[nodiscard]] bool matches(const char* symbol) const;
  [[nodiscard]] const std::string& typed() const { return typed_; }

 private:
  std::string typed_;
  std::string comparable_;
  std::string identifier_;  // As a mangled symbol has it: only such a symbol is worth demangling.
};

struct Pool {
  explicit Pool(const PoolSpec& given) : spec(given), alloc(given.alloc), free(given.free) {}

  PoolSpec spec;
  FunctionName alloc;
  FunctionName free;
};

struct PoolFunctions : FunctionSet {
  bool has_alloc = false;
  bool has_free = false;
  std::string obstacle;
};

PoolFunctions pool_functions_of(const Pool& pool, std::span<const Symbol> symbols);

// The slice allocator, which GLib had until version 2.76. Since then its functions only call malloc and free.
bool may_be_slice_function(const char* name);
// There are no entries unless the module has that allocator.
FunctionSet slice_functions_of(std::span<const Symbol> symbols);

// What to compare a misspelt name with.
std::string name_for_spelling(const char* symbol);

}  // namespace tinyprof::runner
