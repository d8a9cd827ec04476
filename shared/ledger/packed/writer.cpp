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

class PackedWriter final : public Writer {
 public:
  explicit PackedWriter(FileOutput output) : chunks_(std::move(output)) {}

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
};

}  // namespace

std::unique_ptr<Writer> make_writer(FileOutput output) { return std::make_unique<PackedWriter>(std::move(output)); }

}  // namespace tinyprof::ledger::packed
