// The flags of every report that shows call sites.
#pragma once

#include <vector>

#include "analyzer/cli/command.h"

namespace tinyprof::analyzer {

// Adds those that Wrappers and LeakFilter take: --alloc-fn, --suppressions and --runtime-leaks.
std::vector<Flag> with_site_flags(std::vector<Flag> flags);

}  // namespace tinyprof::analyzer
