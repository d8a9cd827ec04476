#include "runner/checkpoints/checkpointer.h"

#include <algorithm>

#include "shared/freestanding/saturating.h"
#include "shared/ledger/model/scan_notes.h"

namespace tinyprof::runner {
namespace {

// A segment shorter than both is replayed in a few hundredths of a second.
constexpr uint64_t least_segment_events = 2 << 20;
constexpr uint64_t least_segment_bytes = 4 << 20;
// A block, a mapping or a stack in a checkpoint takes about as long to write as an event does.
constexpr uint64_t least_events_for_each_item = 48;
// However well its events compress, a segment ends after this many.
constexpr uint64_t most_segment_events = 12 << 20;
constexpr uint64_t most_events_for_each_item = 128;
constexpr uint64_t usual_block_bytes = 3;

// A bit for each Call that HeapAccounts follows.
constexpr uint32_t heap_calls = [] {
  uint32_t calls = 0;
  for (uint8_t index = 1; index < call_count; ++index) {
    if (Call{index} < Call::mmap || is_pymalloc(Call{index})) calls |= 1U << index;
  }
  return calls;
}();

}  // namespace

Checkpointer::Checkpointer(std::unique_ptr<ledger::Writer> writer, bool is_sampled, uint64_t start_ns)
    : writer_(std::move(writer)),
      segments_(dynamic_cast<ledger::SegmentWriter*>(writer_.get())),
      is_sampled_(is_sampled),
      pools_(start_ns) {}

void Checkpointer::executable(const Digest& sha256) {
  writer_->executable(sha256);
  definitions_.add(sha256);
}

void Checkpointer::coverage(const ledger::Coverage& coverage) {
  writer_->coverage(coverage);
  definitions_.add(coverage);
}

void Checkpointer::stack(const ledger::Stack& stack, const ledger::FrameTree& tree) {
  writer_->stack(stack, tree);
  definitions_.add(stack, tree);
}

void Checkpointer::events(std::span<const ledger::Event> events) {
  writer_->events(events);
  if (segments_ == nullptr) return;
  for (const ledger::Event& event : events) {
    const uint32_t is_ordinary = heap_calls >> static_cast<unsigned>(event.call) & static_cast<uint32_t>(event.tracked);
    if (is_ordinary == 0 || pages_.may_be_parent(event)) [[unlikely]] {
      take(event);
    }
  }
}

[[gnu::noinline]] void Checkpointer::take(const ledger::Event& event) {
  using ledger::Kind;
  if (event.operation_id != 0 && pages_.may_be_parent(event)) pages_.adopt(event);
  if (is_annotated(event)) pools_.add(event);
  if (!ledger::is_memory_operation(event.kind)) {
    definitions_.add(event);
    if (event.kind == Kind::snapshot) take_note(event);
  } else if (event.layer == ledger::Layer::physical_page) {
    pages_.add(event, definitions_.site_of(event.stack_id));
  } else if (event.kind == Kind::free && !event.tracked && event.parent_operation_id == 0 && !is_annotated(event)) {
    untracked_frees_ += is_sampled_ ? 0 : 1;
  }
}

void Checkpointer::take_note(const ledger::Event& event) {
  using namespace ledger;
  const std::string& topic = event.detail->note.topic;
  if (topic == ThreadNote::topic) {
    const auto note = from_note<ThreadNote>(event.detail->note);
    definitions_.add(event, note);
    if (note.how == Naming::inherited || note.how == Naming::named) pools_.forget_thread(note.thread);
  } else if (topic == SampleNote::topic) {
    rss_.set(event.time_ns, parse_sample(event.detail->note).program_rss());
  } else if (topic == LostBlocks::topic || topic == ScanNames::topic) {
    is_inside_scan_ = true;
  } else if (topic == ScanNote::topic || topic == ScanNamedNote::topic) {
    is_inside_scan_ = false;
    if (first_scan_seq_ == 0) first_scan_seq_ = event.seq;
  }
}

void Checkpointer::forget_thread(uint32_t id) {
  definitions_.forget_thread(id);
  pools_.forget_thread(id);
}

uint64_t Checkpointer::expected_bytes(uint64_t live_blocks) const {
  const uint64_t blocks = live_blocks + pools_.count();
  if (tried_bytes_ == 0) return definitions_.expected_bytes() + usual_block_bytes * blocks;
  return tried_bytes_ + usual_block_bytes * excess(blocks, tried_blocks_);
}

std::optional<Checkpointer::Placement> Checkpointer::due(uint64_t seq, uint64_t live_blocks) const {
  if (!can_write()) return std::nullopt;
  const uint64_t items = live_blocks + pools_.count() + pages_.count() + definitions_.stacks();
  if (seq - segment_seq_ >= std::max(most_segment_events, most_events_for_each_item * items)) return Placement::always;
  const uint64_t bytes = segments_->segment_bytes();
  const bool is_long = seq - tried_seq_ >= least_segment_events || bytes >= least_segment_bytes;
  // Notes are few and large, and a sampled or idle process writes little else.
  const uint64_t work = std::max(seq - tried_seq_, bytes / 8);
  if (is_long && work >= least_events_for_each_item * items &&
      bytes > (ledger::SegmentWriter::least_segment_ratio + 1) * expected_bytes(live_blocks)) {
    return Placement::if_small;
  }
  return std::nullopt;
}

bool Checkpointer::write(uint64_t seq, uint64_t time_ns, ledger::Checkpoint checkpoint, Placement placement) {
  checkpoint.number = count_ + 1;
  checkpoint.untracked_frees = untracked_frees_;
  checkpoint.first_scan_seq = first_scan_seq_;
  checkpoint.rss_timeline = rss_;
  checkpoint.pages = pages_.state();
  pools_.add_states(time_ns, checkpoint.heaps);
  ledger::CheckpointContent content;
  definitions_.add_to(content, checkpoint);
  tried_blocks_ = checkpoint.heaps.front().blocks.count + pools_.count();
  content.state = encode(std::exchange(checkpoint, {}));

  const auto [is_written, full_bytes] = segments_->add_checkpoint(seq, time_ns, content, placement);
  tried_seq_ = seq;
  tried_bytes_ = full_bytes;
  if (!is_written) return false;
  ++count_;
  segment_seq_ = seq;
  return true;
}

}  // namespace tinyprof::runner
