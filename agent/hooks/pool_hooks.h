// The hook for the functions of a pool. It makes the reports that a pool with tinyprof.h makes itself.
#pragma once

#include <cstdint>

#include "agent/arch/arch.h"
#include "agent/providers/allocator_libraries.h"

namespace tinyprof::agent {

// As tinyprof_serve_saving_registers.
void serve_pool(const HookedFunction& function, const uint64_t* registers, const HookFrame* hook);

}  // namespace tinyprof::agent
