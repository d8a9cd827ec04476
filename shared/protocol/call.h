// The function that the program called. The values are stored in rings and in packed ledgers: only append.
#pragma once

#include <cstdint>

#include "shared/freestanding/enum_names.h"

namespace tinyprof {

enum class Call : uint8_t {
  unknown,  // A ledger from another writer, or an event that is no call.
  malloc,
  calloc,
  realloc,
  reallocarray,
  memalign,
  aligned_alloc,
  posix_memalign,
  valloc,
  pvalloc,
  free,
  operator_new,
  operator_new_array,
  operator_delete,
  operator_delete_array,
  mmap,
  munmap,
  mremap,
  brk,
  mprotect,
  madvise,
  annotated,  // Reported through tinyprof.h.
  // CPython's allocator, for a block that it serves from its own arenas and not from malloc.
  pymalloc,
  pymalloc_realloc,
  pymalloc_free,
};
inline constexpr unsigned call_count = static_cast<unsigned>(Call::pymalloc_free) + 1;

constexpr bool is_pymalloc(Call call) { return call >= Call::pymalloc && call <= Call::pymalloc_free; }
constexpr bool is_freeing(Call call) {
  return call == Call::free || call == Call::operator_delete || call == Call::operator_delete_array ||
         call == Call::pymalloc_free;
}

constexpr auto names_of(Call) {
  return name_list("unknown", "malloc", "calloc", "realloc", "reallocarray", "memalign", "aligned_alloc",
                   "posix_memalign", "valloc", "pvalloc", "free", "new", "new[]", "delete", "delete[]", "mmap",
                   "munmap", "mremap", "brk", "mprotect", "madvise", "annotated", "pymalloc", "pymalloc_realloc",
                   "pymalloc_free");
}
static_assert(names<Call>.size() == call_count);

}  // namespace tinyprof
