// Finds the module that holds an address, from any thread and without a lock. glibc does that itself from 2.35 on. For
// an older one the agent keeps a table, which the functions below `find_module` maintain; otherwise they do nothing.
#pragma once

#include <link.h>

#include <cstdint>

#include "shared/freestanding/span.h"

namespace tinyprof::agent {

struct FoundModule {
  const link_map* map = nullptr;  // Null if no module holds the address.
  Span span;                      // It holds the address. Of a module with gaps, it may be only a part.
  uint64_t eh_frame_header = 0;

  explicit operator bool() const { return map != nullptr; }
};

FoundModule find_module(uint64_t address);

// Both walk the loader's lists, so no other thread may be running.
void list_modules();
// Whether dlmopen has loaded anything.
bool has_other_namespace();

// The loader's lock is held for these.
void add_module(const link_map* map);
// Does nothing unless `map` is in the table.
void remove_module(const link_map* map);
// Leaves only modules that are never unloaded, for a process in which the agent would not notice that.
void remove_unloadable_modules();

}  // namespace tinyprof::agent
