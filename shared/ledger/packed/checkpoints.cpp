#include "shared/ledger/packed/checkpoints.h"

#include <fmt/core.h>
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "shared/base/error.h"
#include "shared/base/out_of_memory.h"
#include "shared/ledger/io/zstd_result.h"
#include "shared/ledger/model/limits.h"
#include "shared/ledger/packed/column.h"

namespace tinyprof::ledger::packed {
namespace {

constexpr uint64_t odd_multiplier = 0x9E3779B97F4A7C15;
constexpr unsigned offset_bits = 48;

size_t checked_body(size_t zstd_result) {
  if (!is_zstd_error(zstd_result)) return zstd_result;
  throw_damaged(fmt::format("zstd cannot read this checkpoint: {}", ZSTD_getErrorName(zstd_result)));
}

}  // namespace

uint64_t CheckpointHeader::expected_check() const {
  uint64_t sum = 0;
  for (const uint64_t word : {chunk_number, file, seq, time_ns, body_bytes, previous, prefix}) {
    sum = std::rotl((sum + word + 1) * odd_multiplier, 29);
  }
  return sum;
}

void CheckpointHeader::verify() const {
  if (chunk != ChunkHeader::of(checkpoint_marker, chunk_number) || check != expected_check() || file > UINT32_MAX ||
      body_bytes >> offset_bits != 0) {
    throw_damaged("this checkpoint's header is damaged");
  }
}

uint64_t index_word(uint64_t offset) { return offset | (offset * odd_multiplier >> offset_bits << offset_bits); }

uint64_t offset_in(uint64_t word) {
  const uint64_t offset = word & ((uint64_t{1} << offset_bits) - 1);
  if (index_word(offset) != word) throw_damaged("the header's link to the index is damaged");
  return offset;
}

std::string joined(const CheckpointContent& content) {
  ColumnWriter sizes;
  sizes.put(content.lasting.size());
  sizes.put(content.current.size());
  std::string bytes;
  bytes.reserve(sizes.bytes().size() + content.lasting.size() + content.current.size() + content.state.size());
  bytes.append(sizes.bytes()).append(content.lasting).append(content.current).append(content.state);
  return bytes;
}

CheckpointContent split(std::string bytes) {
  const size_t size = bytes.size();
  bytes.append(max_number_bytes, '\0');
  ColumnReader reader({bytes.data(), size});
  const uint64_t lasting = reader.take();
  const uint64_t current = reader.take();
  CheckpointContent content;
  content.lasting = reader.take_bytes(lasting);
  content.current = reader.take_bytes(current);
  bytes.resize(size);
  content.state = std::move(bytes.erase(0, size - reader.left()));
  return content;
}

std::string compress_body(std::string_view content, std::string_view prefix) {
  std::string body;
  if (prefix.empty()) {
    append_zstd_frame(body, content, 1);
  } else {
    const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
    if (!context) throw_out_of_memory();
    const auto window_log = static_cast<int>(std::bit_width(prefix.size() + content.size()));
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog, std::clamp(window_log, 10, max_zstd_window_log));
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_enableLongDistanceMatching, 1);
    ZSTD_CCtx_refPrefix(context.get(), prefix.data(), prefix.size());
    body.resize(ZSTD_compressBound(content.size()));
    const size_t size = ZSTD_compress2(context.get(), body.data(), body.size(), content.data(), content.size());
    if (is_zstd_error(size)) throw Error("CompressionFailed", ZSTD_getErrorName(size));
    body.resize(size);
  }
  // Millions of like blocks compress better than a reader will believe.
  if (content.size() > free_zstd_bytes) body.resize(std::max(body.size(), content.size() / max_zstd_ratio));
  return body;
}

std::string expand_body(std::string_view body, std::string_view prefix) {
  const size_t frame_bytes = checked_body(ZSTD_findFrameCompressedSize(body.data(), body.size()));
  if (body.find_first_not_of('\0', frame_bytes) != std::string_view::npos)
    throw_damaged("this checkpoint has bytes after its end");
  const uint64_t size = ZSTD_getFrameContentSize(body.data(), frame_bytes);  // Huge if it is not stated.
  if (size > free_zstd_bytes + max_zstd_ratio * body.size()) {
    throw Error("CompressionLimitExceeded",
                fmt::format("this checkpoint expands more than {} times, which none does", max_zstd_ratio));
  }
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw_out_of_memory();
  ZSTD_DCtx_refPrefix(context.get(), prefix.data(), prefix.size());
  std::string content;
  content.reserve(size + 2 * max_number_bytes);  // For those who decode it.
  content.resize(size);
  if (checked_body(ZSTD_decompressDCtx(context.get(), content.data(), size, body.data(), frame_bytes)) != size)
    throw_damaged("this checkpoint is shorter than it says");
  return content;
}

}  // namespace tinyprof::ledger::packed
