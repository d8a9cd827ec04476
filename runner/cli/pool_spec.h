// Reads the value of --pool.
#pragma once

#include <string_view>

#include "runner/plan/pool.h"

namespace tinyprof::runner {

inline constexpr const char* pool_spec_form = "alloc=FUNCTION,size=N,free=FUNCTION[,block=N]";

// The keys may come in any order. Throws an Error that names the fault.
PoolSpec parse_pool_spec(std::string_view text);

}  // namespace tinyprof::runner
