// The file around the columns: a header, then chunks and checkpoints (checkpoints.h).
//
//   header  magic, u32 version, and from version 2 on a u64 that leads to the index
//   chunk   u32 size, u32 check of the size and the chunk's number, a zstd frame for each column
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "shared/ledger/io/input.h"
#include "shared/ledger/io/output.h"
#include "shared/ledger/packed/checkpoints.h"
#include "shared/ledger/packed/column.h"

struct ZSTD_DCtx_s;

namespace tinyprof::ledger::packed {

inline constexpr uint32_t format_version = 2;

template <class Column>
struct Columns {
  Column records;    // One for each record: a Code, or the number of an event's form.
  Column stack_ids;  // These five hold what varies between the events of one form.
  Column sizes;
  Column block_ids;
  Column addresses;
  Column forgotten;  // The address and size of a block that the model no longer holds.
  Column callers;    // These two hold the new nodes of the frame tree.
  Column frames;
  Column stacks;
  Column rest;  // Forms, irregular events, details and metadata.
  Column text;

  // In file order.
  auto all() {
    return std::array{&records, &stack_ids, &sizes,  &block_ids, &addresses, &forgotten,
                      &callers, &frames,    &stacks, &rest,      &text};
  }
  // The columns on the hot path. An event uses at most two numbers of each, so bounds are checked once for a batch.
  auto hot() { return std::array{&records, &stack_ids, &sizes, &block_ids, &addresses, &forgotten}; }
};
using ColumnWriters = Columns<ColumnWriter>;
using ColumnReaders = Columns<ColumnReader>;

// Room is reserved, and bounds are checked, once for this many records.
inline constexpr size_t batch_records = 256;
inline constexpr size_t batch_column_bytes = batch_records * 2 * max_number_bytes;

// A chunk, with room for its header. Leaves the columns empty.
std::string compress_chunk(ColumnWriters& columns);

class ChunkWriter {
 public:
  // Writes the header, so that the file opens from the start.
  ChunkWriter(FileOutput output, SegmentFiles files);
  // Takes what compress_chunk gave.
  void write(std::string chunk);
  // Gives its offset. `prefix` is as in CheckpointHeader.
  uint64_t write_checkpoint(uint64_t seq, uint64_t time_ns, std::string_view body, uint64_t prefix, bool in_new_file);
  [[nodiscard]] uint64_t segment_bytes() const { return offset_ - segment_offset_; }

 private:
  FileOutput output_;
  SegmentFiles files_;
  uint64_t chunks_ = 0;
  uint32_t file_ = 0;
  uint64_t offset_ = file_header_bytes;  // These three are in that file.
  uint64_t segment_offset_ = 0;
  uint64_t last_checkpoint_ = 0;
};

class ChunkReader {
 public:
  enum class Found : uint8_t { events, checkpoint, end, cut_short };

  explicit ChunkReader(std::unique_ptr<Input> input);

  // The columns are valid until the next call. Throws Error, with no place.
  // Of a checkpoint it reads only the header, and the caller must then go past the body.
  Found next(ColumnReaders& columns);
  [[nodiscard]] const CheckpointHeader& checkpoint() const { return checkpoint_; }
  // Goes on at an offset of a file, after `count` chunks. `input` stands there; null keeps the one that it has.
  void go_to(std::unique_ptr<Input> input, uint64_t offset, uint64_t count);

  [[nodiscard]] Input& input() const { return *input_; }
  // Of what has been read whole, a checkpoint counting as a chunk.
  [[nodiscard]] uint64_t offset() const { return offset_; }
  [[nodiscard]] uint64_t count() const { return count_; }
  // Of the chunk that was last begun, from 1; 0 in the header.
  [[nodiscard]] uint64_t number() const { return number_; }

 private:
  template <class Plain>
  bool read(Plain& plain);
  bool read_header();
  Found read_checkpoint(ChunkHeader header);
  void expand(ColumnReaders& columns);

  std::unique_ptr<Input> input_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> zstd_;
  std::string compressed_;
  std::string expanded_;
  CheckpointHeader checkpoint_;
  uint32_t version_ = format_version;
  uint64_t offset_ = 0;
  uint64_t count_ = 0;
  uint64_t number_ = 0;
};

}  // namespace tinyprof::ledger::packed
