// Turns events into columns. event_decoder.cpp is its mirror, step for step.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "shared/ledger/packed/chunk.h"
#include "shared/ledger/packed/model.h"

namespace tinyprof::ledger::packed {

class EventEncoder {
 public:
  // Gives how many it took: at most batch_records, and none after the one with which the text reaches `text_bytes`.
  size_t put(std::span<const Event> events, size_t text_bytes);

  ColumnWriters columns;

 private:
  using FormWords = std::array<uint64_t, 3>;

  void put_event(const Event& event);
  uint64_t put_stack_id(ThreadModel& thread, uint64_t id);
  uint64_t put_old_block(ThreadModel& thread, uint64_t id, Block block);
  uint64_t put_address(ThreadModel& thread, Block block);
  void put_form_number(const Event& event, uint64_t modes);
  void add_form(uint64_t first, uint64_t second, uint64_t third);

  Model model_;
  std::vector<FormWords> forms_;
  std::array<uint16_t, 2 * max_forms> form_slots_{};  // Open addressing: a form's index plus 1.
};

}  // namespace tinyprof::ledger::packed
