// The registers and relocations of the processor that is being built for.
#pragma once

#if defined(__x86_64__)
#include "runner/ptrace/x86_64/machine.h"
#else
#error "tinyprof does not support this processor"
#endif
