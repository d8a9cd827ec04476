// Tells whose call it is, when a hook is entered inside another.
#pragma once

#include <cstdint>

#include "agent/arch/arch.h"

namespace tinyprof::agent {

// Whether to forward a heap call without recording it. `size` is that of an allocation, and 0 for any other call.
bool is_only_forwarded(const HookFrame* hook, uint64_t size = 0);

// Whether the stack leads from this hook to another, with no signal handler between. It does not once an exception or a
// longjmp has left the outer one.
bool is_below_another_hook();

}  // namespace tinyprof::agent
