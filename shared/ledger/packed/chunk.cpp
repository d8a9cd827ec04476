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

std::string file_header(uint64_t checkpoint_offset) {
  return std::string(magic).append(view_of(format_version)).append(view_of(index_word(checkpoint_offset)));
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

ChunkWriter::ChunkWriter(FileOutput output, SegmentFiles files) : output_(std::move(output)), files_(std::move(files)) {
  output_.append(file_header(0));
}

std::string compress_chunk(ColumnWriters& columns) {
  std::string chunk(sizeof(ChunkHeader), '\0');
  size_t expanded_bytes = 0;
  for (ColumnWriter* column : columns.all()) {
    append_zstd_frame(chunk, column->bytes(), column == &columns.addresses ? address_zstd_level : column_zstd_level);
    expanded_bytes += column->bytes().size();
  }
  check_size(std::max(expanded_bytes, chunk.size()));
  for (ColumnWriter* column : columns.all()) column->clear();
  return chunk;
}

void ChunkWriter::write(std::string chunk) {
  const auto size = static_cast<uint32_t>(chunk.size() - sizeof(ChunkHeader));
  chunk.replace(0, sizeof(ChunkHeader), view_of(ChunkHeader::of(size, ++chunks_)));
  output_.append(chunk);
  offset_ += chunk.size();
}

// The index leads to a checkpoint only once that is whole.
uint64_t ChunkWriter::write_checkpoint(uint64_t seq, uint64_t time_ns, std::string_view body, uint64_t prefix,
                                       bool in_new_file) {
  if (in_new_file) {
    ++file_;
    offset_ = file_header_bytes;
    last_checkpoint_ = 0;
  }
  ++chunks_;
  CheckpointHeader header{
      ChunkHeader::of(checkpoint_marker, chunks_), chunks_, file_, seq, time_ns, body.size(), last_checkpoint_, prefix};
  header.check = header.expected_check();
  std::string bytes = in_new_file ? file_header(offset_) : "";
  bytes.append(view_of(header)).append(body);
  if (in_new_file) {
    files_.begin(time_ns, bytes);
  } else {
    output_.append(bytes);
    files_.overwrite(index_word_offset, view_of(index_word(offset_)));
  }
  last_checkpoint_ = offset_;
  segment_offset_ = offset_ += sizeof header + body.size();
  return last_checkpoint_;
}

ChunkReader::ChunkReader(std::unique_ptr<Input> input)
    : input_(std::move(input)), zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!zstd_) throw_out_of_memory();
}

void ChunkReader::go_to(std::unique_ptr<Input> input, uint64_t offset, uint64_t count) {
  if (input) input_ = std::move(input);
  offset_ = offset;
  number_ = count_ = count;
}

template <class Plain>
bool ChunkReader::read(Plain& plain) {
  return input_->read(reinterpret_cast<char*>(&plain), sizeof plain) == sizeof plain;
}

bool ChunkReader::read_header() {
  std::array<char, magic.size()> start{};
  if (!read(start) || !read(version_)) return false;
  if (view_of(start) != magic) throw_damaged("this file is no part of a packed ledger");
  if (version_ == 0 || version_ > format_version) {
    throw Error("UnsupportedLedgerVersion",
                fmt::format("this packed ledger says that it is of version {}, but this tinyprof reads only 1 to {}",
                            version_, format_version));
  }
  uint64_t link = 0;
  if (version_ != 1 && !read(link)) return false;
  offset_in(link);
  offset_ = version_ == 1 ? index_word_offset : file_header_bytes;
  return true;
}

ChunkReader::Found ChunkReader::read_checkpoint(ChunkHeader header) {
  struct {
    ChunkHeader header;
    std::array<char, sizeof(CheckpointHeader) - sizeof(ChunkHeader)> rest;
  } parts{header, {}};
  if (!read(parts.rest)) return Found::cut_short;
  checkpoint_ = std::bit_cast<CheckpointHeader>(parts);
  checkpoint_.verify();
  // Where the past has been dropped, the first checkpoint tells how many chunks there were.
  if (count_ != 0 && checkpoint_.chunk_number != number_) throw_damaged("this checkpoint is out of place");
  return Found::checkpoint;
}

ChunkReader::Found ChunkReader::next(ColumnReaders& columns) {
  const bool is_later_file = offset_ == 0 && count_ != 0;
  if (offset_ == 0 && !read_header()) return Found::cut_short;
  ChunkHeader header;
  const size_t count = input_->read(reinterpret_cast<char*>(&header), sizeof header);
  if (count == 0) return is_later_file ? Found::cut_short : Found::end;
  number_ = count_ + 1;
  if (count != sizeof header) return Found::cut_short;
  if (header.size == checkpoint_marker && version_ != 1) return read_checkpoint(header);
  if (header != ChunkHeader::of(header.size, number_)) throw_damaged("this chunk's header is damaged or out of place");
  check_size(header.size);
  compressed_.resize(header.size);
  if (input_->read(compressed_.data(), header.size) != header.size) return Found::cut_short;
  expand(columns);
  offset_ += sizeof header + header.size;
  count_ = number_;
  return Found::events;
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
