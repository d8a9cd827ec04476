// Questions about where a module's code goes, answered from its instructions.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "runner/detours/module_code.h"

namespace tinyprof::runner {

struct Branch {
  uint64_t from;
  uint64_t to;
  bool is_call;
};

// The wanted direct jumps and calls that lead to the first bytes of one of these functions. Only the code within a
// megabyte of them is read, as a program may have hundreds.
std::vector<Branch> find_branches(const ModuleCode& code, std::span<const Span> functions,
                                  const std::function<bool(const Branch&)>& is_wanted);

// All the direct jumps and calls to a function. None if the module may also take its address, or has too much code.
std::optional<std::vector<Branch>> all_uses_as_branches(const ModuleCode& code, Span function);

// Whether every way through the function calls one of `callees`: the addresses of functions, or of their GOT entries.
bool always_calls(const ModuleCode& code, uint64_t function, const std::set<uint64_t>& callees);

// Tells whether a function may call code that its compiler could not see. Its callers must then expect it to change
// every register that the ABI lets it. With any other, GCC has them rely on the registers that it happens to leave.
class ExternalCalls {
 public:
  explicit ExternalCalls(const ModuleCode& code) : code_(code) {}
  bool has_any(uint64_t function);

 private:
  const ModuleCode& code_;
  std::set<uint64_t> with_calls_;
};

}  // namespace tinyprof::runner
