// What depends on the processor, for the one that is being built for. Portable code includes only this header.
#pragma once

#if defined(__x86_64__)
#include "shared/arch/x86_64/machine.h"
#else
#error "tinyprof does not support this processor"
#endif
