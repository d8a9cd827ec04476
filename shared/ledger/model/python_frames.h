// The ledger's addresses for Python frames. Each source file is a module in this range, and each line of a function
// that has been in a stack is one address in it.
#pragma once

#include <cstdint>

#include "shared/freestanding/span.h"

namespace tinyprof::ledger {

inline constexpr Span python_addresses{1ULL << 62, (1ULL << 62) + (1ULL << 47)};

}  // namespace tinyprof::ledger
