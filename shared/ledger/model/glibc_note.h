// The note on what differs between one process's glibc malloc and another's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shared/base/fields.h"

namespace tinyprof::ledger {

// Comes before the image's first allocation, unless that is sampled. Ledgers of earlier releases have none.
struct GlibcNote {
  static constexpr std::string_view topic = "glibc";
  std::string version;  // Such as "2.43". Empty before 2.34, which is the first to export it as data.
  // The settings in force, whether from defaults or tunables. None if they were not found.
  std::optional<uint32_t> cache_count;        // The chunks that each bin of a thread's cache (tcache) may hold.
  std::optional<uint64_t> cache_chunk_bytes;  // The largest such chunk.
  std::optional<uint64_t> trim_step_bytes;    // The main heap shrinks by multiples of this.
  TINYPROF_FIELDS(version, cache_count, cache_chunk_bytes, trim_step_bytes);

  // Whether the version is 2.`minor` or later.
  [[nodiscard]] bool is_at_least(unsigned minor) const;
};

}  // namespace tinyprof::ledger
