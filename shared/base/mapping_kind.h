// What one of a process's mappings holds, as far as its path tells.
#pragma once

#include <cstdint>

#include "shared/freestanding/enum_names.h"

namespace tinyprof {

enum class MappingKind : uint8_t {
  executable,
  heap,
  stack,
  shared_surface_candidate,  // Shared memory whose name suggests a window's pixels.
  shared_memory,
  anonymous,
  kernel_mapping,
  font_file,
  database_file,
  shared_library,
  other_file,
};

constexpr auto names_of(MappingKind) {
  return name_list("executable", "heap", "stack", "shared_surface_candidate", "shared_memory", "anonymous",
                   "kernel_mapping", "font_file", "database_file", "shared_library", "other_file");
}

}  // namespace tinyprof
