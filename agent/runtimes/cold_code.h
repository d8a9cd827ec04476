// A compiler moves the rarely run parts of a function out of its symbol's range, and stripping leaves them nameless.
#pragma once

#include "shared/freestanding/span.h"

namespace tinyprof::agent {

// Those parts of a large function. Empty if it has none. One thread at a time.
Span find_cold_code(Span function);

}  // namespace tinyprof::agent
