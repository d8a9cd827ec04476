// Tells zstd's lack of memory from its other errors, which would call a sound file damaged.
#pragma once

#include <zstd.h>
#include <zstd_errors.h>

#include "shared/base/out_of_memory.h"

namespace tinyprof::ledger {

// Throws std::bad_alloc for that one.
inline bool is_zstd_error(size_t result) {
  if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) throw_out_of_memory();
  return ZSTD_isError(result) != 0;
}

}  // namespace tinyprof::ledger
