// The agent's code for the processor that is being built for: frames, jumps, stamps and thunks.
#pragma once

#if defined(__x86_64__)
#include "agent/arch/x86_64/code_patterns.h"
#include "agent/arch/x86_64/entry_point_thunks.h"
#include "agent/arch/x86_64/frame.h"
#include "agent/arch/x86_64/jump.h"
#include "agent/arch/x86_64/stamp.h"
#else
#error "tinyprof does not support this processor"
#endif
