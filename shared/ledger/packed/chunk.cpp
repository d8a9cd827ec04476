#include "shared/ledger/packed/chunk.h"

#include <fmt/core.h>
#include <zstd.h>

#include <vector>

#include "shared/base/error.h"
#include "shared/base/out_of_memory.h"
#include "shared/ledger/io/zstd_result.h"
#include "shared/ledger/model/limits.h"
#include "shared/ledger/packed/packed.h"

namespace tinyprof::ledger::packed {
namespace {

constexpr int column_zstd_level = 1;
constexpr int address_zstd_level =
    -1;  // Addresses that the model missed are mostly noise, and not worth entropy coding.

struct ChunkHeader {
  uint32_t size = 0;
  uint32_t check = 0;
};

// The chunk header's checksum, injective in each argument. It tells a damaged size from a file cut short, and shows a
// chunk lost or repeated.
constexpr uint32_t check_of(uint32_t size, uint32_t number) { return size * 0x9E3779B1U ^ number * 0x85EBCA6BU; }

template <class Plain>
char* bytes_of(Plain& plain) {
  return reinterpret_cast<char*>(&plain);
}

void check_size(uint64_t bytes) {
  if (bytes <= max_chunk_bytes) return;
  throw Error("ChunkTooLarge", fmt::format("this chunk is larger than the limit of {} MiB", max_chunk_bytes >> 20));
}

size_t checked(size_t zstd_result) {
  if (!is_zstd_error(zstd_result)) return zstd_result;
  throw_damaged(fmt::format("zstd cannot read this chunk: {}", ZSTD_getErrorName(zstd_result)));
}

}  // namespace

ChunkWriter::ChunkWriter(FileOutput output) : output_(std::move(output)) {
  uint32_t version = format_version;
  output_.append(std::string(magic).append(bytes_of(version), sizeof version));
}

void ChunkWriter::write(ColumnWriters& columns) {
  std::string chunk(sizeof(ChunkHeader), '\0');
  size_t expanded_bytes = 0;
  for (ColumnWriter* column : columns.all()) {
    append_zstd_frame(chunk, column->bytes(), column == &columns.addresses ? address_zstd_level : column_zstd_level);
    expanded_bytes += column->bytes().size();
  }
  check_size(std::max(expanded_bytes, chunk.size()));
  for (ColumnWriter* column : columns.all()) column->clear();
  const auto size = static_cast<uint32_t>(chunk.size() - sizeof(ChunkHeader));
  const ChunkHeader header{size, check_of(size, ++chunks_)};
  std::memcpy(chunk.data(), &header, sizeof header);
  output_.append(chunk);
}

ChunkReader::ChunkReader(Input& input) : input_(input), zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!zstd_) throw_out_of_memory();
}

bool ChunkReader::read_header() {
  std::array<char, magic.size()> known_magic{};
  uint32_t version = 0;
  input_.read(known_magic.data(), known_magic.size());
  cut_short_ = input_.read(bytes_of(version), sizeof version) != sizeof version;
  if (!cut_short_ && version != format_version) {
    throw Error("UnsupportedLedgerVersion",
                fmt::format("this packed ledger says that it is of version {}, but this tinyprof reads only version {}",
                            version, format_version));
  }
  return !cut_short_;
}

bool ChunkReader::next(ColumnReaders& columns) {
  if (number_ == 0 && !read_header()) return false;
  ChunkHeader header;
  const size_t count = input_.read(bytes_of(header), sizeof header);
  if (count == 0) return false;
  ++number_;
  cut_short_ = count != sizeof header;
  if (cut_short_) return false;
  if (header.check != check_of(header.size, static_cast<uint32_t>(number_)))
    throw_damaged("this chunk's header is damaged or out of place");
  check_size(header.size);
  compressed_.resize(header.size);
  cut_short_ = input_.read(compressed_.data(), header.size) != header.size;
  if (!cut_short_) expand(columns);
  return !cut_short_;
}

void ChunkReader::expand(ColumnReaders& columns) {
  struct Frame {
    ColumnReader* column;
    std::string_view bytes;
    size_t expanded_size;
  };
  std::vector<Frame> frames;
  std::string_view rest = compressed_;
  size_t total = 0;
  for (ColumnReader* column : columns.all()) {
    const size_t size = checked(ZSTD_findFrameCompressedSize(rest.data(), rest.size()));
    const uint64_t expanded_size = ZSTD_getFrameContentSize(rest.data(), size);
    check_size(expanded_size);  // A frame that does not state its size counts as huge.
    check_size(total += expanded_size);
    frames.push_back({column, rest.substr(0, size), expanded_size});
    rest.remove_prefix(size);
  }
  if (!rest.empty()) throw_damaged("this chunk has bytes after its last column");

  expanded_.resize(std::max(expanded_.size(), total + batch_column_bytes + max_number_bytes));
  char* next = expanded_.data();
  for (const auto& [column, bytes, size] : frames) {
    if (checked(ZSTD_decompressDCtx(zstd_.get(), next, size, bytes.data(), bytes.size())) != size) {
      throw_damaged("a column is shorter than it says");
    }
    *column = ColumnReader({next, size});
    next += size;
  }
}

}  // namespace tinyprof::ledger::packed
