// How checkpoints lie in a file.
//
//   checkpoint  a chunk's header whose size is `checkpoint_marker`, a CheckpointHeader, and the body
//   body        one zstd frame, perhaps with an earlier body's content as its prefix, and zeros
//
// The file's header has the offset of the newest checkpoint, and each has that of the one before. That is the index.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shared/ledger/io/segments.h"

namespace tinyprof::ledger::packed {

inline constexpr uint64_t index_word_offset = 16;
inline constexpr uint64_t file_header_bytes = 24;
inline constexpr uint32_t checkpoint_marker = UINT32_MAX;

struct ChunkHeader {
  uint32_t size = 0;
  uint32_t check = 0;

  // The check is injective in each argument. It tells a damaged size from a file cut short, and shows a chunk lost or
  // repeated.
  static constexpr ChunkHeader of(uint32_t size, uint64_t number) {
    return {size, size * 0x9E3779B1U ^ static_cast<uint32_t>(number) * 0x85EBCA6BU};
  }
  bool operator==(const ChunkHeader&) const = default;
};

// Offsets are in this file, and 0 is none.
struct CheckpointHeader {
  ChunkHeader chunk;
  uint64_t chunk_number = 0;
  uint64_t file = 0;
  uint64_t seq = 0;
  uint64_t time_ns = 0;
  uint64_t body_bytes = 0;
  uint64_t previous = 0;
  uint64_t prefix = 0;  // The checkpoint whose content the body refers to. That one refers to none.
  uint64_t check = 0;

  [[nodiscard]] uint64_t expected_check() const;
  // Throws DamagedLedger.
  void verify() const;
  [[nodiscard]] CheckpointPlace place(uint64_t offset) const {
    return {seq, time_ns, static_cast<uint32_t>(file), offset};
  }
};
static_assert(sizeof(CheckpointHeader) == 72);

// The offset and its check are one aligned word, so that a reader never sees half of a change.
uint64_t index_word(uint64_t offset);
// Throws DamagedLedger.
uint64_t offset_in(uint64_t word);

// No larger content serves as a prefix, since the writer keeps it in memory.
inline constexpr size_t max_prefix_bytes = size_t{32} << 20;

std::string joined(const CheckpointContent& content);
CheckpointContent split(std::string bytes);
std::string compress_body(std::string_view content, std::string_view prefix = {});
std::string expand_body(std::string_view body, std::string_view prefix = {});

template <class Plain>
std::string_view view_of(const Plain& plain) {
  return {reinterpret_cast<const char*>(&plain), sizeof plain};
}

}  // namespace tinyprof::ledger::packed
