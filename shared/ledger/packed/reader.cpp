#include <fmt/core.h>

#include "shared/base/error.h"
#include "shared/ledger/packed/event_decoder.h"
#include "shared/ledger/packed/packed.h"
#include "shared/ledger/packed/records.h"
#include "shared/ledger/packed/stacks.h"

namespace tinyprof::ledger::packed {
namespace {

class PackedReader final : public Reader {
 public:
  explicit PackedReader(std::unique_ptr<Input> input) : input_(std::move(input)), chunks_(*input_) {}

  bool read(Sink& sink) override {
    ColumnReaders& columns = events_.columns;
    while (placed([&] { return chunks_.next(columns); })) {
      placed([&] { stacks_.take_nodes(columns); });
      while (!columns.records.at_end()) {
        const auto [events, then] = placed([&] { return events_.take(); });
        if (!events.empty()) sink.events(events);
        if (then == stack_record) sink.stack(placed([&] { return stacks_.take_stack(columns); }), tree());
        if (then == executable_record) sink.executable(placed([&] { return take_digest(columns); }));
        if (then == coverage_record) sink.coverage(placed([&] { return take_coverage(columns); }));
      }
      for (const ColumnReader* column : columns.all()) {
        if (!column->at_end()) throw Error("DamagedLedger", "a column holds more than the records use", place());
      }
    }
    return !chunks_.cut_short() && !input_->cut_short();
  }

  [[nodiscard]] std::string place() const override {
    return chunks_.number() == 0 ? input_->name() : fmt::format("{}: chunk {}", input_->name(), chunks_.number());
  }
  [[nodiscard]] std::string place(const Event& /*event*/) const override { return place(); }
  [[nodiscard]] const FrameTree& tree() const override { return stacks_.tree(); }
  [[nodiscard]] double progress() const override { return input_->progress(); }

 private:
  // Runs a decoding step, and adds the chunk's place to any error. Errors of the sink are not wrapped.
  template <class Step>
  std::invoke_result_t<Step> placed(Step step) const {
    try {
      return step();
    } catch (const Error& error) {
      throw Error(error.name(), error.cause(), place());
    }
  }

  std::unique_ptr<Input> input_;
  ChunkReader chunks_;
  EventDecoder events_;
  StackDecoder stacks_;
};

}  // namespace

std::unique_ptr<Reader> make_reader(std::unique_ptr<Input> input) {
  return std::make_unique<PackedReader>(std::move(input));
}

}  // namespace tinyprof::ledger::packed
