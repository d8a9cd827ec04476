// The pages outside every module that hold code, so that a word can be judged as a return address without opening
// /proc/self/maps in a hook. Any thread or signal handler may use it; there is no lock.
#pragma once

#include <cstdint>

#include "agent/base/process.h"

namespace tinyprof::agent {

// Whether the page is readable, and has been executable since it was mapped. A JIT that makes a page writable for a
// while still has frames in it.
bool is_generated_code(uint64_t address);

void add_generated_code(Range pages);
// Comes before the pages become unreadable.
void remove_generated_code(Range pages);

// For an attach, while the other threads stand still: starts over from /proc/self/maps.
void find_generated_code();

}  // namespace tinyprof::agent
