#include "shared/ledger/model/limits.h"
#include "shared/ledger/packed/event_encoder.h"
#include "shared/ledger/packed/packed.h"
#include "shared/ledger/packed/records.h"
#include "shared/ledger/packed/stacks.h"

namespace tinyprof::ledger::packed {
namespace {

// A chunk is closed once it passes either.
constexpr size_t full_records = size_t{1} << 17;
static_assert(full_records <= max_chunk_frames);
constexpr size_t full_text_bytes = size_t{1} << 20;

class PackedWriter final : public SegmentWriter {
 public:
  PackedWriter(FileOutput output, SegmentFiles files) : chunks_(std::move(output), std::move(files)) {}

  void executable(const Digest& sha256) override {
    columns().records.put(executable_record);
    put_digest(columns(), sha256);
    added(1);
  }

  void coverage(const Coverage& coverage) override {
    columns().records.put(coverage_record);
    put_coverage(columns(), coverage);
    added(1);
  }

  void stack(const Stack& stack, const FrameTree& tree) override {
    while (!stacks_.has_nodes_of(stack)) {
      stacks_.put_next_node(columns(), tree);
      added(1);
    }
    columns().records.put(stack_record);
    stacks_.put_stack(columns(), stack);
    added(1);
  }

  void events(std::span<const Event> events) override {
    while (!events.empty()) {
      const size_t count = events_.put(events, full_text_bytes);
      events = events.subspan(count);
      added(count);
    }
  }

  void flush() override {
    if (records_ != 0) write_chunk();
    columns() = {};  // A writer may now be idle for long.
  }

  Written add_checkpoint(uint64_t seq, uint64_t time_ns, const CheckpointContent& content,
                         Placement placement) override {
    flush();
    std::string bytes = joined(content);
    std::string body = compress_body(bytes);
    const uint64_t full_bytes = sizeof(CheckpointHeader) + body.size();
    const bool is_small = full_bytes * least_segment_ratio <= segment_bytes();
    if (placement == Placement::if_small && !is_small) return {false, full_bytes};

    // Events that compress to next to nothing leave the heap much as it was.
    const bool must_be_small = placement == Placement::always && !is_small && bytes.size() <= max_prefix_bytes;
    std::string difference = must_be_small && !prefix_.empty() ? compress_body(bytes, prefix_) : "";
    if (!difference.empty() && difference.size() < body.size() / 2) {
      chunks_.write_checkpoint(seq, time_ns, difference, prefix_offset_, false);
    } else {
      prefix_offset_ = chunks_.write_checkpoint(seq, time_ns, body, 0, placement == Placement::new_file);
      prefix_ = must_be_small ? std::move(bytes) : std::string();
    }
    events_ = {};
    return {true, full_bytes};
  }

  [[nodiscard]] uint64_t segment_bytes() const override { return chunks_.segment_bytes(); }

 private:
  ColumnWriters& columns() { return events_.columns; }

  void added(size_t records) {
    records_ += records;
    if (records_ >= full_records || columns().text.bytes().size() >= full_text_bytes) write_chunk();
  }

  void write_chunk() {
    chunks_.write(columns());
    records_ = 0;
  }

  ChunkWriter chunks_;
  EventEncoder events_;
  StackEncoder stacks_;
  size_t records_ = 0;  // In this chunk, with the frame nodes.
  std::string prefix_;  // The content of the last checkpoint that was written in full, or empty.
  uint64_t prefix_offset_ = 0;
};

}  // namespace

std::unique_ptr<SegmentWriter> make_writer(FileOutput output, SegmentFiles files) {
  return std::make_unique<PackedWriter>(std::move(output), std::move(files));
}

}  // namespace tinyprof::ledger::packed
