// A ledger in segments, each after the first beginning with a checkpoint. Only the packed encoding has them.
// To this layer a checkpoint is bytes; shared/checkpoint gives them their meaning.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "shared/ledger/io/output.h"
#include "shared/ledger/io/reader.h"

namespace tinyprof::ledger {

// An entry of the index: a checkpoint, which stands after the event `seq`.
struct CheckpointPlace {
  uint64_t seq = 0;
  uint64_t time_ns = 0;
  uint32_t file = 0;
  uint64_t offset = 0;
};

struct CheckpointContent {
  // Two packed ledgers, with what a reader that starts here needs of the past. The first has every stack and only
  // grows, so the writer compresses it once.
  std::string lasting;
  std::string current;
  std::string state;
};

// The name of a later file of a ledger. The oldest file that is left has the ledger's own name.
inline std::string segment_file_name(const std::string& ledger, uint32_t file) {
  return ledger + "." + std::to_string(file);
}

class SegmentReader : public Reader {
 public:
  enum class Stop : uint8_t { checkpoint, end, cut_short };

  // Reads on, up to the next checkpoint. After the other two it may be called again, once refresh() has.
  virtual Stop read_segment(Sink& sink) = 0;
  // The one at which it stands.
  [[nodiscard]] virtual const CheckpointPlace& checkpoint() const = 0;
  // Whether that is the first thing in the ledger, whose earlier segments have then been dropped.
  [[nodiscard]] virtual bool is_at_oldest() const = 0;

  using Reader::place;
  [[nodiscard]] virtual std::string place(const CheckpointPlace& checkpoint) const = 0;

  // In order. None for a pipe, and perhaps not all for a file that was cut short.
  virtual std::vector<CheckpointPlace> index() = 0;
  virtual void seek(const CheckpointPlace& place) = 0;
  // Of any checkpoint of the index, or the one at which it stands.
  virtual CheckpointContent content(const CheckpointPlace& place) = 0;
  // For reading on from a checkpoint without having read up to it: passes on its stacks and events.
  virtual void define(const CheckpointContent& content, Sink& sink) = 0;

  // Takes in what has been written since. False if what was next to read has been dropped.
  virtual bool refresh() = 0;
};

// What a writer of segments needs of its files, besides appending to the newest.
struct SegmentFiles {
  std::function<void(uint64_t offset, std::string_view bytes)> overwrite;
  // Makes the file that is appended to from now on.
  std::function<void(uint64_t time_ns, std::string_view bytes)> begin;
};

class SegmentWriter : public Writer {
 public:
  enum class Placement : uint8_t {
    if_small,  // Only if it adds less than a tenth to the segment before it.
    always,    // Otherwise as its difference from an earlier one.
    new_file,
  };
  // What a segment must be, in multiples of its checkpoint's size, for that to count as small.
  static constexpr uint64_t least_segment_ratio = 11;

  // After all events up to `seq`. Gives its size in full, whether or not it was written.
  struct Written {
    bool is_written;
    uint64_t full_bytes;
  };
  virtual Written add_checkpoint(uint64_t seq, uint64_t time_ns, const CheckpointContent& content,
                                 Placement placement) = 0;
  // In the file since the last checkpoint.
  [[nodiscard]] virtual uint64_t segment_bytes() const = 0;
};

}  // namespace tinyprof::ledger
