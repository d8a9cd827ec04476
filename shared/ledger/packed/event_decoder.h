// Turns columns back into events. It is the mirror of event_encoder.cpp, step for step.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "shared/ledger/packed/chunk.h"
#include "shared/ledger/packed/model.h"

namespace tinyprof::ledger::packed {

class EventDecoder {
 public:
  struct Batch {
    std::span<const Event> events;  // Valid until the next call.
    std::optional<Code> then;       // The record after them, if it is metadata. The caller takes its content.
  };

  // Takes at most batch_records.
  Batch take();

  ColumnReaders columns;

 private:
  struct KnownForm {
    Form form;     // With `wraps` cleared.
    Form wrapped;  // Of the call inside it.
    ThreadModel* thread;
    EventRole role;
    bool wraps;
  };

  void add_form();
  Event* take_irregular_event(const KnownForm& known, Event* out);
  Event* take_event(const KnownForm& known, const Residuals& residuals, const Detail* detail, Event* out);
  uint64_t take_stack_id(ThreadModel& thread, uint8_t modes);
  uint64_t take_block_id(ThreadModel& thread, uint8_t modes);
  BlockExtent take_old_block(uint64_t id, uint8_t modes);
  uint64_t take_address(ThreadModel& thread, uint64_t len, uint8_t modes);

  Model model_;
  std::vector<KnownForm> forms_;
  std::vector<Event> events_ = std::vector<Event>(2 * batch_records);
  std::deque<Detail> details_;
};

}  // namespace tinyprof::ledger::packed
