// The unwind information that a JIT has given to libgcc with __register_frame. The agent keeps a list of its own, since
// libgcc's needs a lock, and differs between versions. Any thread or signal handler may use this one.
#pragma once

#include <cstdint>

#include "agent/dwarf/cfi.h"

namespace tinyprof::agent {

// `section` is the start of CIEs and FDEs as in .eh_frame, which end with a length of 0. A repeat does nothing.
// `cfi` is only used to read them.
void register_frames(uint64_t section, CfiReader& cfi);
// Comes before the section or its code may be unmapped.
void deregister_frames(uint64_t section);
// For an attach: deregistrations since the last detach were not seen.
void forget_registered_frames();

// As CfiReader::find, in the registered sections.
bool find_registered_row(uint64_t address, CfiReader& cfi);

}  // namespace tinyprof::agent
