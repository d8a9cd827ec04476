// Turns columns back into events. It is the mirror of event_encoder.cpp, step for step.
#pragma once

#include <optional>
#include <vector>

#include "shared/ledger/packed/chunk.h"
#include "shared/ledger/packed/model.h"
#include "shared/ledger/packed/slice.h"

namespace tinyprof::ledger::packed {

class EventDecoder {
 public:
  // Adds at most batch_records to a slice that is not full. If it throws, those parts are not to be trusted.
  // Gives the record after them, if that is metadata, whose content the caller then takes.
  std::optional<Code> take(Slice& slice);

  ColumnReaders columns;

 private:
  struct KnownForm {
    Form form;
    ThreadModel* thread;
    EventRole role;
    bool is_compact;
    CallShape shape;  // If it is.
  };
  struct Fields {
    uint32_t stack_id;
    uint64_t id;
    BlockExtent block;
    BlockExtent old;
  };

  void add_form();
  void take_calls(const KnownForm& first, size_t& records_left, Slice& slice);
  void take_event(const KnownForm& known, Slice& slice);
  Fields take_fields(const KnownForm& known, EventRole role, uint64_t id_residual);
  uint64_t take_stack_id(ThreadModel& thread, uint8_t modes);
  uint64_t take_block_id(ThreadModel& thread, uint8_t modes);
  BlockExtent take_old_block(uint64_t id, uint8_t modes);
  uint64_t take_address(ThreadModel& thread, uint64_t len, uint8_t modes);

  Model model_;
  std::vector<KnownForm> forms_;
};

}  // namespace tinyprof::ledger::packed
