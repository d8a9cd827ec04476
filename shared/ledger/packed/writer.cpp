#include <utility>

#include "shared/base/worker_pool.h"
#include "shared/ledger/model/limits.h"
#include "shared/ledger/packed/event_encoder.h"
#include "shared/ledger/packed/packed.h"
#include "shared/ledger/packed/records.h"
#include "shared/ledger/packed/slice.h"
#include "shared/ledger/packed/stacks.h"

namespace tinyprof::ledger::packed {
namespace {

// A chunk is closed once it passes either.
constexpr size_t full_records = size_t{1} << 17;
static_assert(full_records <= max_chunk_frames);
constexpr size_t full_text_bytes = size_t{1} << 20;

// Makes compressed chunks. It touches no file, so any one thread at a time may use it.
class ChunkEncoder {
 public:
  void add(const Digest& sha256) {
    columns().records.put(executable_record);
    put_digest(columns(), sha256);
    added(1);
  }

  void add(const Coverage& coverage) {
    columns().records.put(coverage_record);
    put_coverage(columns(), coverage);
    added(1);
  }

  void add(NewFrames frames) {
    for (const FrameNode& frame : frames) {
      stacks_.put_node(columns(), frame);
      added(1);
    }
  }

  void add(const Stack& stack) {
    columns().records.put(stack_record);
    stacks_.put_stack(columns(), stack);
    added(1);
  }

  void add(std::span<const Event> events) {
    while (!events.empty()) {
      const size_t count = events_.put(events, full_text_bytes);
      events = events.subspan(count);
      added(count);
    }
  }

  void add(CallRun run) {
    while (!run.calls.empty()) added(events_.put(run));
  }

  void add(const ChunkStart& /*chunk*/) {}

  void flush() {
    if (records_ != 0) close_chunk();
    columns() = {};  // A writer may now be idle for long.
  }

  // After flush().
  void begin_segment() { events_ = {}; }

  std::vector<std::string> closed;

 private:
  ColumnWriters& columns() { return events_.columns; }

  void added(size_t records) {
    records_ += records;
    if (records_ >= full_records || columns().text.bytes().size() >= full_text_bytes) close_chunk();
  }

  void close_chunk() {
    closed.push_back(compress_chunk(columns()));
    records_ = 0;
  }

  EventEncoder events_;
  StackEncoder stacks_;
  size_t records_ = 0;  // In this chunk, with the frame nodes.
};

// With workers, one slice is filled while the one before is encoded. The file is the same either way, and only the
// caller's thread writes to it.
class PackedWriter final : public SegmentWriter {
 public:
  PackedWriter(FileOutput output, SegmentFiles files) : chunks_(std::move(output), std::move(files)) {}

  void executable(const Digest& sha256) override { add(sha256); }
  void coverage(const Coverage& coverage) override { add(coverage); }
  void events(std::span<const Event> events) override { add(events); }

  void stack(const Stack& stack, const FrameTree& tree) override {
    if (stack.leaf >= frames_) add(NewFrames(tree).subspan(frames_, stack.leaf + 1 - frames_));
    frames_ = std::max<size_t>(frames_, stack.leaf + 1);
    add(stack);
  }

  void calls(CallRun run) override {
    if (run.calls.size() > Slice::most_calls_at_once) use_workers(nullptr);
    add(run);
  }

  void use_workers(WorkerPool* workers) override {
    if (workers == nullptr) catch_up();
    if (workers != nullptr && !queue_) queue_ = std::make_unique<Queue>();
    workers_ = workers;
  }

  void flush() override {
    catch_up();
    if (workers_ == nullptr) queue_.reset();
    encoder_.flush();
    write_closed_chunks();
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
    encoder_.begin_segment();
    return {true, full_bytes};
  }

  [[nodiscard]] uint64_t segment_bytes() const override { return chunks_.segment_bytes(); }

 private:
  struct Queue {
    Slice filling;
    Slice handed_over;
    Task encoding;  // Until it has been waited for, it alone uses `handed_over` and the encoder.
  };

  void add(const auto& part) {
    if (workers_ == nullptr) {
      encoder_.add(part);
      return write_closed_chunks();
    }
    queue_->filling.add(part);
    if (queue_->filling.items() >= Slice::full_items) hand_over();
  }

  void hand_over() {
    queue_->encoding.wait();
    write_closed_chunks();
    std::swap(queue_->filling, queue_->handed_over);
    queue_->filling.clear();
    queue_->encoding = workers_->start([this, &slice = queue_->handed_over] { slice.give_to(encoder_); });
  }

  void catch_up() {
    if (workers_ == nullptr) return;
    queue_->encoding.wait();
    queue_->filling.give_to(encoder_);
    queue_->filling.clear();
    write_closed_chunks();
  }

  void write_closed_chunks() {
    if (encoder_.closed.empty()) return;
    for (std::string& chunk : std::exchange(encoder_.closed, {})) chunks_.write(std::move(chunk));
  }

  ChunkWriter chunks_;
  size_t frames_ = 1;   // Of the tree, that have been added.
  std::string prefix_;  // The content of the last checkpoint that was written in full, or empty.
  uint64_t prefix_offset_ = 0;
  WorkerPool* workers_ = nullptr;
  alignas(128) ChunkEncoder encoder_;          // Apart from the cache lines that the caller's thread uses.
  alignas(128) std::unique_ptr<Queue> queue_;  // Last, so that its task ends first.
};

}  // namespace

std::unique_ptr<SegmentWriter> make_writer(FileOutput output, SegmentFiles files) {
  return std::make_unique<PackedWriter>(std::move(output), std::move(files));
}

}  // namespace tinyprof::ledger::packed
