// The file around the columns: a header, then chunks.
//
//   header  magic, u32 version
//   chunk   u32 size, u32 check of the size and the chunk's number, a zstd frame for each column
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "shared/ledger/io/input.h"
#include "shared/ledger/io/output.h"
#include "shared/ledger/packed/column.h"

struct ZSTD_DCtx_s;

namespace tinyprof::ledger::packed {

inline constexpr uint32_t format_version = 1;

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
inline constexpr size_t batch_records = 128;
inline constexpr size_t batch_column_bytes = batch_records * 2 * max_number_bytes;

class ChunkWriter {
 public:
  // Writes the header, so that the file opens from the start.
  explicit ChunkWriter(FileOutput output);
  // Leaves the columns empty.
  void write(ColumnWriters& columns);

 private:
  FileOutput output_;
  uint32_t chunks_ = 0;
};

class ChunkReader {
 public:
  explicit ChunkReader(Input& input);

  // False at the end. The columns are valid until the next call. Throws Error, with no place.
  bool next(ColumnReaders& columns);

  // From 1; 0 in the header.
  [[nodiscard]] uint64_t number() const { return number_; }
  [[nodiscard]] bool cut_short() const { return cut_short_; }

 private:
  bool read_header();
  void expand(ColumnReaders& columns);

  Input& input_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> zstd_;
  std::string compressed_;
  std::string expanded_;
  uint64_t number_ = 0;
  bool cut_short_ = false;
};

}  // namespace tinyprof::ledger::packed
