// Turns events into columns. event_decoder.cpp is its mirror, step for step.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "shared/ledger/model/call_run.h"
#include "shared/ledger/packed/chunk.h"
#include "shared/ledger/packed/model.h"

namespace tinyprof::ledger::packed {

class EventEncoder {
 public:
  // Gives how many it took: at most batch_records, and none after the one with which the text reaches `text_bytes`.
  size_t put(std::span<const Event> events, size_t text_bytes);
  // The same for the first calls of a run, which it removes from that.
  size_t put(CallRun& run);

  ColumnWriters columns;

 private:
  struct FormSlot {
    std::array<uint64_t, 3> words{};
    uint64_t code = 0;  // 0: the slot is empty.
  };

  // A cache of the codes of compact calls' forms.
  struct ShapeSlot {
    uint64_t shape = 0;
    uint32_t scope_id = 0;
    uint8_t modes = 0;
    uint16_t code = 0;
  };

  void reserve(size_t records);
  void put_event(const Event& event);
  [[nodiscard]] Residuals residuals_of(const Event& event, EventRole role) const;
  uint64_t put_fields(EventRole role, uint32_t thread_id, uint32_t stack_id, uint64_t id, BlockExtent block,
                      BlockExtent old);
  void put_shape(const CompactCall& call, uint64_t modes);
  void put_new_shape(const CompactCall& call, uint64_t modes);
  ShapeSlot& slot_of(const CompactCall& call, uint64_t modes);
  uint64_t put_stack_id(ThreadModel& thread, uint64_t id);
  uint64_t put_old_block(ThreadModel& thread, uint64_t id, BlockExtent block);
  uint64_t put_address(ThreadModel& thread, BlockExtent block);
  uint64_t put_form_number(const Event& event, uint64_t modes);
  uint64_t add_form(uint64_t first, uint64_t second, uint64_t third);
  FormSlot& slot_of(uint64_t first, uint64_t second, uint64_t third);

  Model model_;
  size_t forms_ = 0;
  unsigned form_shift_ = 64 - 6;  // Takes a hash to a slot.
  std::vector<FormSlot> form_slots_ = std::vector<FormSlot>(64);
  std::vector<ShapeSlot> shape_slots_ = std::vector<ShapeSlot>(64);
};

}  // namespace tinyprof::ledger::packed
