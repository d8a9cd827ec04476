#include <fmt/core.h>

#include <array>
#include <exception>

#include "shared/base/error.h"
#include "shared/ledger/packed/event_decoder.h"
#include "shared/ledger/packed/ledger_files.h"
#include "shared/ledger/packed/packed.h"
#include "shared/ledger/packed/records.h"
#include "shared/ledger/packed/stacks.h"

namespace tinyprof::ledger::packed {
namespace {

using Found = ChunkReader::Found;

class PackedReader final : public SegmentReader {
 public:
  explicit PackedReader(std::unique_ptr<Input> pipe) : chunks_(std::move(pipe)) {}
  explicit PackedReader(std::shared_ptr<LedgerFiles> files)
      : files_(std::move(files)), file_(files_->first()), chunks_(files_->input(file_, 0)) {}

  bool read(Sink& sink) override {
    Stop stop = Stop::checkpoint;
    while ((stop = read_segment(sink)) == Stop::checkpoint) {
      if (is_at_oldest()) define(content(checkpoint_), sink);
    }
    return stop == Stop::end;
  }

  // A pipe's reader might wait for ever, and a thread that does cannot be called back.
  void use_workers(WorkerPool& workers) override {
    workers_ = files_ && workers.max_threads() != 0 ? &workers : nullptr;
  }

  Stop read_segment(Sink& sink) override {
    Decoded* ready = &decoded_[0];
    Decoded* next = &decoded_[1];
    for (decode_ahead(*ready);; std::swap(ready, next)) {
      // Until it has been waited for, it alone uses what follows `decoded_`.
      Task task;
      if (workers_ != nullptr && !ready->stop && !ready->error) task = workers_->start([&] { decode_ahead(*next); });
      Delivery delivery{*this, sink};
      ready->slice.give_to(delivery);
      if (ready->error) std::rethrow_exception(ready->error);
      if (ready->stop) return shown_.reset(), *ready->stop;
      task ? task.wait() : decode_ahead(*next);
    }
  }

  [[nodiscard]] const CheckpointPlace& checkpoint() const override { return checkpoint_; }
  [[nodiscard]] bool is_at_oldest() const override { return is_at_oldest_; }

  std::vector<CheckpointPlace> index() override {
    return files_ ? placed([&] { return files_->index(); }) : std::vector<CheckpointPlace>();
  }

  void seek(const CheckpointPlace& place) override {
    file_ = place.file;
    const CheckpointHeader header = placed([&] { return files_->header(place.file, place.offset); });
    arrive_at(header, place.offset, place.file == files_->first() && place.offset == file_header_bytes);
  }

  CheckpointContent content(const CheckpointPlace& place) override {
    try {
      const uint64_t prefix = files_ ? files_->header(place.file, place.offset).prefix : piped_.header.prefix;
      const auto body = [&](uint64_t offset) {
        if (files_) return files_->body(place.file, offset);
        return offset == piped_prefix_.offset ? piped_prefix_.body : piped_.body;
      };
      return split(expand_body(body(place.offset), prefix == 0 ? "" : expand_body(body(prefix))));
    } catch (const Error& error) {
      throw error.at(this->place(place));
    }
  }

  void define(const CheckpointContent& content, Sink& sink) override {
    stacks_ = {};
    tree_ = {FrameNode{}};
    Slice& slice = decoded_[0].slice;
    Delivery delivery{*this, sink};
    for (const std::string* inner : {&content.lasting, &content.current}) {
      ChunkReader chunks(open_bytes(*inner));
      EventDecoder events;
      Found found = Found::events;
      while ((found = placed([&] { return chunks.next(events.columns); })) == Found::events) {
        for (bool has_more = true; has_more; slice.give_to(delivery)) {
          slice.clear();
          has_more = placed([&] { return decode_batch(events, slice); });
        }
      }
      if (found != Found::end) throw Error("DamagedLedger", "this checkpoint's definitions are not whole", place());
    }
  }

  bool refresh() override {
    const bool has_next = files_->refresh(file_);
    chunks_.go_to(files_->input(file_, chunks_.offset()), chunks_.offset(), chunks_.count());
    return has_next;
  }

  [[nodiscard]] std::string place() const override { return shown_ ? shown_->place : decoders_place(); }
  [[nodiscard]] std::string place(const Event& /*event*/) const override { return place(); }
  [[nodiscard]] std::string place(const CheckpointPlace& checkpoint) const override {
    return fmt::format("{}: the checkpoint after event {}",
                       files_ ? files_->name(checkpoint.file) : chunks_.input().name(), checkpoint.seq);
  }
  FrameTree take_tree() override { return std::move(tree_); }
  [[nodiscard]] double progress() const override { return shown_ ? shown_->progress : decoders_progress(); }

 private:
  // A pipe cannot go back for a checkpoint.
  struct PipedCheckpoint {
    CheckpointHeader header;
    uint64_t offset = 0;
    std::string body;
  };

  // A slice, and what ended it if the segment has no more.
  struct alignas(128) Decoded {
    Slice slice;
    std::optional<Stop> stop;
    std::exception_ptr error;
  };

  struct Delivery {
    PackedReader& reader;
    Sink& sink;

    void add(const ChunkStart& chunk) const { reader.shown_ = chunk; }
    void add(NewFrames frames) const { reader.tree_.append(frames); }
    void add(const Stack& stack) const { sink.stack(stack, reader.tree_); }
    void add(const CallRun& run) const { sink.calls(run); }
    void add(std::span<const Event> events) const { sink.events(events); }
    void add(const Digest& executable) const { sink.executable(executable); }
    void add(const Coverage& coverage) const { sink.coverage(coverage); }
  };

  [[nodiscard]] std::string decoders_place() const {
    const std::string& name = chunks_.input().name();
    return chunks_.number() == 0 ? name : fmt::format("{}: chunk {}", name, chunks_.number());
  }

  [[nodiscard]] double decoders_progress() const {
    return files_ ? files_->share_before(file_, chunks_.offset()) : chunks_.input().progress();
  }

  // False once the chunk has no more.
  bool decode_batch(EventDecoder& decoder, Slice& slice) {
    ColumnReaders& columns = decoder.columns;
    if (!columns.callers.at_end()) slice.add(stacks_.take_nodes(columns));
    if (columns.records.at_end()) {
      for (const ColumnReader* column : columns.all()) {
        if (!column->at_end()) throw_damaged("a column holds more than the records use");
      }
      return false;
    }
    const std::optional<Code> then = decoder.take(slice);
    if (then == stack_record) slice.add(stacks_.take_stack(columns));
    if (then == executable_record) slice.add(take_digest(columns));
    if (then == coverage_record) slice.add(take_coverage(columns));
    return true;
  }

  // None if there is one.
  std::optional<Stop> open_next_chunk() {
    for (;;) {
      const Found found = chunks_.next(events_.columns);
      if (found == Found::events) return std::nullopt;
      if (found == Found::checkpoint) return pass_checkpoint() ? Stop::checkpoint : Stop::cut_short;
      if (found == Found::cut_short || !files_ || file_ == files_->last())
        return found == Found::end && !chunks_.input().cut_short() ? Stop::end : Stop::cut_short;
      chunks_.go_to(files_->input(++file_, 0), 0, chunks_.count());
    }
  }

  // An error waits until the sink has had what came before it, so the first fault in the file is the one reported.
  void decode_ahead(Decoded& decoded) {
    // For one thread, a slice that stays in the first-level cache is best.
    const size_t full_items = workers_ != nullptr ? Slice::full_items : batch_records;
    Slice& slice = decoded.slice;
    slice.clear();
    decoded.stop.reset();
    decoded.error = nullptr;
    for (; !decoded.stop && !decoded.error && slice.items() < full_items; slice.commit()) {
      try {
        placed([&] {
          if (is_in_chunk_ && (is_in_chunk_ = decode_batch(events_, slice))) return;
          if ((decoded.stop = open_next_chunk())) return;
          is_in_chunk_ = true;
          slice.add(ChunkStart{decoders_place(), decoders_progress()});
        });
      } catch (const Error&) {
        slice.roll_back();
        decoded.error = std::current_exception();
      }
    }
  }

  // False if it is cut short.
  bool pass_checkpoint() {
    const CheckpointHeader header = chunks_.checkpoint();
    const uint64_t offset = chunks_.offset();
    if (files_) {
      if (header.file != file_) throw_damaged("this checkpoint belongs in another file");
      if (!files_->has_bytes(file_, offset + sizeof header + header.body_bytes)) return false;
    } else {
      if (piped_.header.prefix == 0) piped_prefix_ = std::move(piped_);
      piped_ = {header, offset, chunks_.input().read_up_to(header.body_bytes)};
      if (piped_.body.size() != header.body_bytes) return false;
    }
    arrive_at(header, offset, chunks_.count() == 0);
    return true;
  }

  void arrive_at(const CheckpointHeader& header, uint64_t offset, bool is_oldest) {
    const uint64_t end = offset + sizeof header + header.body_bytes;
    chunks_.go_to(files_ ? files_->input(file_, end) : nullptr, end, header.chunk_number);
    checkpoint_ = header.place(offset);
    is_at_oldest_ = is_oldest;
    events_ = {};
    is_in_chunk_ = false;
  }

  // Runs a decoding step, and adds the chunk's place to any error. Errors of the sink are not wrapped.
  template <class Step>
  std::invoke_result_t<Step> placed(Step step) const {
    try {
      return step();
    } catch (const Error& error) {
      throw error.at(decoders_place());
    }
  }

  FrameTree tree_{FrameNode{}};
  std::optional<ChunkStart> shown_;  // While the sink is given a slice, the decoder may be further on.
  WorkerPool* workers_ = nullptr;
  std::array<Decoded, 2> decoded_;

  std::shared_ptr<LedgerFiles> files_;  // Null for a pipe.
  uint32_t file_ = 0;
  ChunkReader chunks_;
  EventDecoder events_;
  StackDecoder stacks_;
  bool is_in_chunk_ = false;
  CheckpointPlace checkpoint_;
  bool is_at_oldest_ = false;
  PipedCheckpoint piped_;
  PipedCheckpoint piped_prefix_;
};

}  // namespace

std::unique_ptr<SegmentReader> make_reader(std::unique_ptr<Input> input) {
  return std::make_unique<PackedReader>(std::move(input));
}

std::unique_ptr<SegmentReader> make_reader(std::shared_ptr<LedgerFiles> files) {
  return std::make_unique<PackedReader>(std::move(files));
}

}  // namespace tinyprof::ledger::packed
