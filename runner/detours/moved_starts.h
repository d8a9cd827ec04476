// Builds trampolines: relocated copies of the first instructions of functions, which jumps are to overwrite.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "runner/detours/module_code.h"
#include "shared/protocol/detours.h"

namespace tinyprof::runner {

struct StartOrRefusal {
  protocol::MovedStart start{};
  std::string_view refusal;  // Empty, or why it is not safe, as in "is too short for a jump".
};

// One for each function. No two may start at the same address.
std::vector<StartOrRefusal> move_starts(const ModuleCode& code, std::span<const Span> functions);

// For a function that is a lone `ret`: the changes to its callers. Empty for any other, or unless all of them are
// known.
std::vector<protocol::MovedStart> redirect_callers(const ModuleCode& code, Span function);

}  // namespace tinyprof::runner
