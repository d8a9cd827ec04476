// The flags of every report that shows call sites.
#pragma once

#include <vector>

#include "analyzer/cli/command.h"

namespace tinyprof::analyzer {

// Adds those that Wrappers and LeakFilter take: --alloc-fn, --suppressions and --runtime-leaks.
std::vector<Flag> with_site_flags(std::vector<Flag> flags);

// --by, for the reports that compare two recordings.
Flag compared_costs_flag();

// The value of a flag such as --top. Throws Error unless it is at least 1.
uint64_t limit_of(const Invocation& invocation, std::string_view flag);

}  // namespace tinyprof::analyzer
