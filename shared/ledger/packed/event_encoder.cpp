#include "shared/ledger/packed/event_encoder.h"

#include <utility>

#include "shared/ledger/packed/records.h"

namespace tinyprof::ledger::packed {
namespace {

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

[[gnu::always_inline]] inline uint64_t EventEncoder::put_old_block(ThreadModel& thread, uint64_t id,
                                                                   BlockExtent block) {
  uint64_t modes = id_none;
  if (id != 0) {
    const uint64_t age = model_.allocation_id - id;
    const uint64_t step = zigzag(id - thread.neighbor_id);
    const bool by_neighbor = age >= young_age && step < age / 16;
    modes = by_neighbor ? id_by_neighbor : id_by_age;
    thread.neighbor_id = age >= young_age ? id : thread.neighbor_id;
    columns.block_ids.put_reserved(by_neighbor ? step : age);
  }
  const BlockExtent known = model_.blocks.get(id);
  if (known.address == block.address && known.len == block.len) return modes;
  columns.forgotten.put_reserved(zigzag(block.address - std::exchange(model_.forgotten_address, block.address)));
  columns.forgotten.put_reserved(block.len);
  return modes | block_forgotten;
}

[[gnu::always_inline]] inline uint64_t EventEncoder::put_address(ThreadModel& thread, BlockExtent block) {
  if (block.address == thread.bin(block.len).take()) return address_cached;
  const uint64_t distance = block.address - thread.frontier;
  thread.frontier = block.address + ThreadModel::chunk_bytes(block.len);
  if (distance == 0) return address_follows;
  const bool in_steps = distance % 16 == 0;
  columns.addresses.put_reserved(zigzag(in_steps ? static_cast<int64_t>(distance) >> 4 : distance));
  return in_steps ? address_in_steps : address_in_bytes;
}

// The slot that holds this form, or the empty one where it belongs.
[[gnu::always_inline]] inline EventEncoder::FormSlot& EventEncoder::slot_of(uint64_t first, uint64_t second,
                                                                            uint64_t third) {
  constexpr uint64_t odd = 0x9E3779B97F4A7C15;
  FormSlot* slot = form_slots_.data() + (((first * odd + second) * odd + third) * odd >> form_shift_);
  for (;;) {
    const uint64_t difference = (slot->words[0] ^ first) | (slot->words[1] ^ second) | (slot->words[2] ^ third);
    if (difference == 0 || slot->code == 0) [[likely]] {
      return *slot;
    }
    slot = slot == &form_slots_.back() ? form_slots_.data() : slot + 1;
  }
}

[[gnu::always_inline]] inline void EventEncoder::put_form_number(const Event& event, uint64_t modes) {
  const uint64_t first = form_word(event, 0);
  const uint64_t second = form_word(event, 1);
  const uint64_t third = (form_word(event, 2) << 8 >> 8) | modes << 56;
  const uint64_t code = slot_of(first, second, third).code;
  if (code == 0) [[unlikely]] {
    return add_form(first, second, third);
  }
  columns.records.put_small_reserved(code);
}

[[gnu::noinline]] void EventEncoder::add_form(uint64_t first, uint64_t second, uint64_t third) {
  if (forms_ == max_forms) {
    columns.records.put_reserved(forget_forms);
    std::ranges::fill(form_slots_, FormSlot{});
    forms_ = 0;
  }
  if (8 * forms_ >= form_slots_.size()) {  // Sparse, since a collision costs a mispredicted branch.
    --form_shift_;
    for (const FormSlot& old : std::exchange(form_slots_, std::vector<FormSlot>(2 * form_slots_.size()))) {
      if (old.code != 0) slot_of(old.words[0], old.words[1], old.words[2]) = old;
    }
  }
  const FormSlot added{{first, second, third}, first_form + forms_++};
  slot_of(first, second, third) = added;
  columns.records.put_reserved(new_form);
  put_form(columns, std::bit_cast<Form>(added.words));
}

[[gnu::always_inline]] inline Residuals EventEncoder::residuals_of(const Event& event, EventRole role) const {
  const uint64_t wrapped = event.wraps ? 1 : 0;
  Residuals residuals{
      .seq = event.seq - model_.seq - 1 - wrapped,
      .operation_id =
          event.operation_id - (role != EventRole::other || has_operation(event.kind) ? model_.operation_id + 1 : 0),
      .parent = event.parent_operation_id,
      .time_ns = event.time_ns - model_.time_ns,
      .has_detail = reinterpret_cast<uintptr_t>(event.detail),
  };
  if (role == EventRole::resizes) return residuals;
  residuals.old_address = event.old_address - event.address;
  residuals.old_len = event.old_len - (role == EventRole::acquires ? 0 : event.len);
  if (role == EventRole::releases) return residuals;
  const bool takes_an_id = role == EventRole::acquires && event.tracked;
  residuals.allocation_id = event.allocation_id - (takes_an_id ? model_.allocation_id + 1 + wrapped : 0);
  return residuals;
}

// Writes every field but the residuals.
[[gnu::always_inline]] inline void EventEncoder::put_fields(const Event& event, EventRole role, uint64_t modes) {
  model_.seq = event.seq;
  model_.operation_id = std::max(model_.operation_id, event.operation_id + (event.wraps ? 1 : 0));
  ThreadModel& thread = model_.thread(event.thread);
  modes |= put_stack_id(thread, event.stack_id);
  const BlockExtent block{event.address, event.len};
  switch (role) {
    case EventRole::acquires:
      columns.sizes.put_reserved(block.len);
      modes |= put_address(thread, block);
      model_.allocation_id = std::max(model_.allocation_id, event.allocation_id);
      model_.blocks.set(event.allocation_id, block);
      break;
    case EventRole::releases:
      modes |= put_old_block(thread, event.allocation_id, block);
      thread.bin(block.len).add(block.address);
      break;
    case EventRole::resizes:
      modes |= put_old_block(thread, event.allocation_id, {event.old_address, event.old_len});
      columns.sizes.put_reserved(block.len);
      if (block.address != event.old_address) {
        modes |= put_address(thread, block);
        thread.bin(event.old_len).add(event.old_address);
      }
      model_.blocks.set(event.allocation_id, block);
      break;
    case EventRole::other:
      columns.sizes.put_reserved(block.len);
      columns.addresses.put_reserved(has_operation(event.kind)
                                         ? zigzag(block.address - std::exchange(model_.other_address, block.address))
                                         : block.address);
      break;
  }
  put_form_number(event, modes);
}

// False, having done nothing, if the event has residuals.
[[gnu::always_inline]] inline bool EventEncoder::put_regular(const Event& event, EventRole role) {
  if (residuals_of(event, role).any()) [[unlikely]] {
    return false;
  }
  put_fields(event, role, 0);
  return true;
}

[[gnu::noinline]] void EventEncoder::put_any(const Event& event) {
  const EventRole role = role_of(event.kind);
  Residuals residuals = residuals_of(event, role);
  put_fields(event, role, residuals.any() ? irregular : 0);
  if (!residuals.any()) return;
  model_.time_ns = event.time_ns;
  residuals.parent = parent_residual(event.parent_operation_id, event.operation_id);
  residuals.has_detail = event.detail != nullptr ? 1 : 0;
  put_residuals(columns, residuals);
  if (event.detail != nullptr) put_detail(columns, *event.detail);
}

size_t EventEncoder::put(std::span<const Event> events, size_t text_bytes) {
  events = events.first(std::min(events.size(), batch_records));
  for (ColumnWriter* column : columns.hot()) column->reserve(events.size() * 2 * max_number_bytes);
  for (const Event& event : events) model_.blocks.prefetch_block(event.allocation_id);
  for (const Event& event : events) {
    // Nearly every event is one of these two, and each gets code of its own.
    if (event.kind == Kind::alloc && put_regular(event, EventRole::acquires)) continue;
    if (event.kind == Kind::free && put_regular(event, EventRole::releases)) continue;
    put_any(event);
    if (columns.text.bytes().size() >= text_bytes) return &event - events.data() + 1;
  }
  return events.size();
}

}  // namespace tinyprof::ledger::packed
