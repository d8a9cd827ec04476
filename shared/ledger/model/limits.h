// What the readers refuse. docs/ledger.md states each of these; the limit on frames is in stack.h.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tinyprof::ledger {

inline constexpr size_t max_line_bytes = size_t{4} << 20;  // A run of blank lines counts as one line.
inline constexpr unsigned max_json_depth = 256;

// A zstd stream may give `free_zstd_bytes`, and `max_zstd_ratio` more for each of its own.
inline constexpr uint64_t free_zstd_bytes = uint64_t{16} << 20;
inline constexpr uint64_t max_zstd_ratio = 2000;
inline constexpr int max_zstd_window_log = 27;

inline constexpr size_t max_chunk_bytes = size_t{32} << 20;  // Compressed or not.
inline constexpr size_t max_chunk_frames = size_t{1} << 18;

}  // namespace tinyprof::ledger
