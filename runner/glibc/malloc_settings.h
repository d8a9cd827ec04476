// Reads glibc's version and the settings of its malloc from a process's memory. The environment would not do: a
// process title overwrites it, and glibc ignores a tunable that is out of range or given to a privileged program.
#pragma once

#include <cstdint>
#include <span>

#include "shared/ledger/model/glibc_note.h"
#include "shared/proc/remote_memory.h"

namespace tinyprof::runner {

// `libc` is where that module begins. Before 2.42 the tunables take effect at the first call of malloc, so that must
// have been made.
ledger::GlibcNote read_glibc(const proc::RemoteMemory& memory, uint64_t libc);

// Fills in the settings, if glibc's malloc_par is among these words of its data. The note must have its version.
void find_malloc_settings(std::span<const uint64_t> data, ledger::GlibcNote& note);

}  // namespace tinyprof::runner
