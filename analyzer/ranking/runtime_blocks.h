// Recognises the blocks that the C, C++ and Rust runtimes allocate once and never free, which no program can help.
#pragma once

#include <vector>

#include "analyzer/costs/profile.h"

namespace tinyprof::analyzer {

// The rows of `profile` whose leaks are such blocks.
std::vector<StackCosts*> runtime_leaks(const Ledger& ledger, Profile& profile);

}  // namespace tinyprof::analyzer
