// The flags that the reports on costs share.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyzer/cli/command.h"
#include "analyzer/costs/cost.h"

namespace tinyprof::analyzer {

// For Wrappers.
Flag alloc_fn_flag();
// Adds --block-size, and those that LeakFilter takes: --suppressions and --runtime-leaks.
std::vector<Flag> with_filter_flags(std::vector<Flag> flags);
// Adds all of the above.
std::vector<Flag> with_site_flags(std::vector<Flag> flags);

// --by, for the reports that compare two recordings.
Flag compared_costs_flag();
// --at, for the reports and exports of one cost.
Flag cost_moment_flag();
Flag exported_cost_flag();

// The value of a flag such as --top. Throws Error unless it is at least 1.
uint64_t limit_of(const Invocation& invocation, std::string_view flag);

// For a report's last line: `top` by this cost, with those of this report's flags that it takes.
std::string next_top_command(const Invocation& invocation, Cost cost, std::string_view argument = "RECORDING");

}  // namespace tinyprof::analyzer
