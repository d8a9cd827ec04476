#include <fmt/core.h>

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

  Stop read_segment(Sink& sink) override {
    for (;;) {
      const Found found = placed([&] { return chunks_.next(events_.columns); });
      if (found == Found::events) {
        decode(events_, sink);
      } else if (found == Found::checkpoint) {
        if (placed([&] { return pass_checkpoint(); })) return Stop::checkpoint;
        return Stop::cut_short;
      } else if (found == Found::cut_short || !files_ || file_ == files_->last()) {
        return found == Found::end && !chunks_.input().cut_short() ? Stop::end : Stop::cut_short;
      } else {
        chunks_.go_to(files_->input(++file_, 0), 0, chunks_.count());
      }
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
      throw Error(error.name(), error.cause(), this->place(place));
    }
  }

  void define(const CheckpointContent& content, Sink& sink) override {
    stacks_ = {};
    for (const std::string* inner : {&content.lasting, &content.current}) {
      ChunkReader chunks(open_bytes(*inner));
      EventDecoder events;
      Found found = Found::events;
      while ((found = placed([&] { return chunks.next(events.columns); })) == Found::events) decode(events, sink);
      if (found != Found::end) throw Error("DamagedLedger", "this checkpoint's definitions are not whole", place());
    }
  }

  bool refresh() override {
    const bool has_next = files_->refresh(file_);
    chunks_.go_to(files_->input(file_, chunks_.offset()), chunks_.offset(), chunks_.count());
    return has_next;
  }

  [[nodiscard]] std::string place() const override {
    const std::string& name = chunks_.input().name();
    return chunks_.number() == 0 ? name : fmt::format("{}: chunk {}", name, chunks_.number());
  }
  [[nodiscard]] std::string place(const Event& /*event*/) const override { return place(); }
  [[nodiscard]] std::string place(const CheckpointPlace& checkpoint) const override {
    return fmt::format("{}: the checkpoint after event {}",
                       files_ ? files_->name(checkpoint.file) : chunks_.input().name(), checkpoint.seq);
  }
  [[nodiscard]] const FrameTree& tree() const override { return stacks_.tree(); }
  [[nodiscard]] double progress() const override {
    return files_ ? files_->share_before(file_, chunks_.offset()) : chunks_.input().progress();
  }

 private:
  // A pipe cannot go back for a checkpoint.
  struct PipedCheckpoint {
    CheckpointHeader header;
    uint64_t offset = 0;
    std::string body;
  };

  void decode(EventDecoder& decoder, Sink& sink) {
    ColumnReaders& columns = decoder.columns;
    placed([&] { stacks_.take_nodes(columns); });
    while (!columns.records.at_end()) {
      const auto [events, then] = placed([&] { return decoder.take(); });
      if (!events.empty()) sink.events(events);
      if (then == stack_record) sink.stack(placed([&] { return stacks_.take_stack(columns); }), tree());
      if (then == executable_record) sink.executable(placed([&] { return take_digest(columns); }));
      if (then == coverage_record) sink.coverage(placed([&] { return take_coverage(columns); }));
    }
    for (const ColumnReader* column : columns.all()) {
      if (!column->at_end()) throw Error("DamagedLedger", "a column holds more than the records use", place());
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
  }

  // Runs a decoding step, and adds the chunk's place to any error. Errors of the sink are not wrapped.
  template <class Step>
  std::invoke_result_t<Step> placed(Step step) const {
    try {
      return step();
    } catch (const Error& error) {
      throw Error(error.name(), error.cause(), place());
    }
  }

  std::shared_ptr<LedgerFiles> files_;  // Null for a pipe.
  uint32_t file_ = 0;
  ChunkReader chunks_;
  EventDecoder events_;
  StackDecoder stacks_;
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
