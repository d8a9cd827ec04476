// The note that tells of an allocator that is built into a module, and whose calls are recorded.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "shared/base/fields.h"
#include "shared/freestanding/enum_names.h"

namespace tinyprof::ledger {

// `tcmalloc` is that of gperftools. Google's later one has other size classes, and counts as `other`, as do
// several allocators in one module.
enum class AllocatorFamily : uint8_t { other, jemalloc, tcmalloc, mimalloc };
constexpr auto names_of(AllocatorFamily) { return name_list("other", "jemalloc", "tcmalloc", "mimalloc"); }

// Follows the module's note, and comes before the allocator's first call. If it serves the process's malloc, the
// process note's `allocator` is that module too.
struct BuiltInAllocatorNote {
  static constexpr std::string_view topic = "built_in_allocator";
  std::string module;  // The path in the module's note.
  AllocatorFamily family = AllocatorFamily::other;
  TINYPROF_FIELDS(module, family);
};

}  // namespace tinyprof::ledger
