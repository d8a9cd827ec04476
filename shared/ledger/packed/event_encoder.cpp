#include "shared/ledger/packed/event_encoder.h"

#include <utility>

#include "shared/ledger/packed/records.h"

namespace tinyprof::ledger::packed {
namespace {

constexpr size_t form_slot(uint64_t first, uint64_t second, uint64_t third) {
  const uint64_t mixed =
      first * 0x9E3779B97F4A7C15 + std::rotl(second, 32) * 0xC2B2AE3D27D4EB4F + (third ^ third >> 29);
  return mixed * 0xD6E8FEB86659FD93 >> (64 - std::countr_zero(2 * max_forms));
}

uint64_t form_word(const Event& event, size_t index) {
  uint64_t word = 0;
  std::memcpy(&word, reinterpret_cast<const char*>(&event) + form_offset + index * sizeof word, sizeof word);
  return word;
}

}  // namespace

[[gnu::always_inline]] inline uint64_t EventEncoder::put_stack_id(ThreadModel& thread, uint64_t id) {
  if (id == model_.stack_id + 1) {
    model_.stack_id = id;
    return stack_is_new;
  }
  columns.stack_ids.put_reserved(zigzag(id - std::exchange(thread.stack_id, id)));
  return 0;
}

[[gnu::always_inline]] inline uint64_t EventEncoder::put_old_block(ThreadModel& thread, uint64_t id, Block block) {
  uint64_t modes = id_none;
  if (id != 0) {
    const uint64_t age = model_.allocation_id - id;
    const uint64_t step = zigzag(id - thread.neighbor_id);
    const bool by_neighbor = age >= young_age && step < age / 16;
    modes = by_neighbor ? id_by_neighbor : id_by_age;
    thread.neighbor_id = age >= young_age ? id : thread.neighbor_id;
    columns.block_ids.put_reserved(by_neighbor ? step : age);
  }
  const Block known = model_.blocks.get(id);
  if (known.address == block.address && known.len == block.len) return modes;
  columns.forgotten.put_reserved(zigzag(block.address - std::exchange(model_.forgotten_address, block.address)));
  columns.forgotten.put_reserved(block.len);
  return modes | block_forgotten;
}

[[gnu::always_inline]] inline uint64_t EventEncoder::put_address(ThreadModel& thread, Block block) {
  ThreadModel::Bin& bin = thread.bin(block.len);
  const uint64_t cached = bin.cached();
  bin.drop_cached();
  if (block.address == cached) return address_cached;
  if (block.address == bin.spilled()) {
    bin.drop_spilled();
    return address_spilled;
  }
  const uint64_t distance = block.address - thread.frontier;
  thread.frontier = block.address + ThreadModel::chunk_bytes(block.len);
  if (distance == 0) return address_follows;
  const bool in_steps = distance % 16 == 0;
  columns.addresses.put_reserved(zigzag(in_steps ? static_cast<int64_t>(distance) >> 4 : distance));
  return in_steps ? address_in_steps : address_in_bytes;
}

[[gnu::always_inline]] inline void EventEncoder::put_form_number(const Event& event, uint64_t modes) {
  const uint64_t first = form_word(event, 0);
  const uint64_t second = form_word(event, 1);
  const uint64_t third = (form_word(event, 2) << 8 >> 8) | modes << 56;
  for (size_t slot = form_slot(first, second, third); form_slots_[slot] != 0; slot = (slot + 1) % form_slots_.size()) {
    const size_t index = form_slots_[slot] - 1;
    const FormWords& form = forms_[index];
    if (((form[0] ^ first) | (form[1] ^ second) | (form[2] ^ third)) == 0) [[likely]] {
      return columns.records.put_reserved(first_form + index);
    }
  }
  add_form(first, second, third);
}

[[gnu::noinline]] void EventEncoder::add_form(uint64_t first, uint64_t second, uint64_t third) {
  if (forms_.size() == max_forms) {
    columns.records.put_reserved(forget_forms);
    forms_.clear();
    form_slots_ = {};
  }
  forms_.push_back({first, second, third});
  size_t slot = form_slot(first, second, third);
  while (form_slots_[slot] != 0) slot = (slot + 1) % form_slots_.size();
  form_slots_[slot] = forms_.size();
  columns.records.put_reserved(new_form);
  put_form(columns, std::bit_cast<Form>(forms_.back()));
}

[[gnu::always_inline]] inline void EventEncoder::put_event(const Event& event) {
  ThreadModel& thread = model_.thread(event.thread);
  const uint64_t wrapped = event.wraps ? 1 : 0;
  const Block block{event.address, event.len};
  uint64_t modes = put_stack_id(thread, event.stack_id);
  uint64_t expected_operation = model_.operation_id + 1;
  Residuals residuals;
  residuals.old_address = event.old_address - block.address;
  residuals.old_len = event.old_len - block.len;

  switch (role_of(event.kind)) {
    case Role::acquires:
      columns.sizes.put_reserved(block.len);
      modes |= put_address(thread, block);
      residuals.old_len = event.old_len;
      residuals.allocation_id = event.allocation_id - (event.tracked ? model_.allocation_id + 1 + wrapped : 0);
      model_.allocation_id = std::max(model_.allocation_id, event.allocation_id);
      model_.blocks.set(event.allocation_id, block);
      break;
    case Role::releases:
      modes |= put_old_block(thread, event.allocation_id, block);
      thread.bin(block.len).add(block.address);
      break;
    case Role::resizes:
      modes |= put_old_block(thread, event.allocation_id, {event.old_address, event.old_len});
      columns.sizes.put_reserved(block.len);
      if (block.address != event.old_address) {
        modes |= put_address(thread, block);
        thread.bin(event.old_len).add(event.old_address);
      }
      residuals.old_address = residuals.old_len = 0;
      model_.blocks.set(event.allocation_id, block);
      break;
    case Role::other:
      columns.sizes.put_reserved(block.len);
      if (has_operation(event.kind)) {
        columns.addresses.put_reserved(zigzag(block.address - std::exchange(model_.other_address, block.address)));
      } else {
        columns.addresses.put_reserved(block.address);
        expected_operation = 0;
      }
      residuals.allocation_id = event.allocation_id;
      break;
  }

  residuals.seq = event.seq - std::exchange(model_.seq, event.seq) - 1 - wrapped;
  residuals.time_ns = event.time_ns - std::exchange(model_.time_ns, event.time_ns);
  residuals.operation_id = event.operation_id - expected_operation;
  model_.operation_id = std::max(model_.operation_id, event.operation_id + wrapped);
  if ((residuals.seq | residuals.time_ns | residuals.operation_id | event.parent_operation_id |
       residuals.allocation_id | residuals.old_address | residuals.old_len |
       reinterpret_cast<uintptr_t>(event.detail)) == 0) [[likely]] {
    return put_form_number(event, modes);
  }
  residuals.parent = parent_residual(event.parent_operation_id, event.operation_id);
  residuals.has_detail = event.detail != nullptr ? 1 : 0;
  put_form_number(event, modes | irregular);
  put_residuals(columns, residuals);
  if (event.detail != nullptr) put_detail(columns, *event.detail);
}

size_t EventEncoder::put(std::span<const Event> events, size_t text_bytes) {
  events = events.first(std::min(events.size(), batch_records));
  for (ColumnWriter* column : columns.hot()) column->reserve(events.size() * 2 * max_number_bytes);
  for (const Event& event : events) {
    put_event(event);
    if (event.detail != nullptr && columns.text.bytes().size() >= text_bytes) return &event - events.data() + 1;
  }
  return events.size();
}

}  // namespace tinyprof::ledger::packed
