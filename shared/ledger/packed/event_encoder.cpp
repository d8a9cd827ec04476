#include "shared/ledger/packed/event_encoder.h"

#include <utility>

#include "shared/ledger/packed/records.h"

namespace tinyprof::ledger::packed {
namespace {

constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;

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
  FormSlot* slot =
      form_slots_.data() + (((first * golden_ratio + second) * golden_ratio + third) * golden_ratio >> form_shift_);
  for (;;) {
    const uint64_t difference = (slot->words[0] ^ first) | (slot->words[1] ^ second) | (slot->words[2] ^ third);
    if (difference == 0 || slot->code == 0) [[likely]] {
      return *slot;
    }
    slot = slot == &form_slots_.back() ? form_slots_.data() : slot + 1;
  }
}

// Gives the form's code.
uint64_t EventEncoder::put_form_number(const Event& event, uint64_t modes) {
  const uint64_t first = form_word(event, 0);
  const uint64_t second = form_word(event, 1);
  const uint64_t third = (form_word(event, 2) << 8 >> 8) | modes << 56;
  const uint64_t code = slot_of(first, second, third).code;
  if (code == 0) [[unlikely]] {
    return add_form(first, second, third);
  }
  columns.records.put_small_reserved(code);
  return code;
}

uint64_t EventEncoder::add_form(uint64_t first, uint64_t second, uint64_t third) {
  if (forms_ == max_forms) {
    columns.records.put_reserved(forget_forms);
    std::ranges::fill(form_slots_, FormSlot{});
    std::ranges::fill(shape_slots_, ShapeSlot{});
    forms_ = 0;
  }
  if (8 * forms_ >= form_slots_.size()) {  // Sparse, since a collision costs a mispredicted branch.
    --form_shift_;
    for (const FormSlot& old : std::exchange(form_slots_, std::vector<FormSlot>(2 * form_slots_.size()))) {
      if (old.code != 0) slot_of(old.words[0], old.words[1], old.words[2]) = old;
    }
    shape_slots_.assign(form_slots_.size(), {});
  }
  const FormSlot added{{first, second, third}, first_form + forms_++};
  slot_of(first, second, third) = added;
  columns.records.put_reserved(new_form);
  put_form(columns, std::bit_cast<Form>(added.words));
  return added.code;
}

[[gnu::always_inline]] inline EventEncoder::ShapeSlot& EventEncoder::slot_of(const CompactCall& call, uint64_t modes) {
  const uint64_t key = std::bit_cast<uint64_t>(call.shape) + (uint64_t{call.scope_id} << 8 | modes) * 0x1000193;
  return shape_slots_[key * golden_ratio >> form_shift_];
}

[[gnu::noinline]] void EventEncoder::put_new_shape(const CompactCall& call, uint64_t modes) {
  Event event{.wraps = call.shape.wrapped_events() != 0};
  describe_call(call, event);
  const uint64_t code = put_form_number(event, modes);
  slot_of(call, modes) = {std::bit_cast<uint64_t>(call.shape), call.scope_id, static_cast<uint8_t>(modes),
                          static_cast<uint16_t>(code)};
}

[[gnu::always_inline]] inline void EventEncoder::put_shape(const CompactCall& call, uint64_t modes) {
  const ShapeSlot& slot = slot_of(call, modes);
  if (slot.shape != std::bit_cast<uint64_t>(call.shape) || slot.scope_id != call.scope_id || slot.modes != modes)
      [[unlikely]] {
    return put_new_shape(call, modes);
  }
  columns.records.put_small_reserved(slot.code);
}

Residuals EventEncoder::residuals_of(const Event& event, EventRole role) const {
  const uint64_t wrapped = event.wraps ? 1 : 0;
  Residuals residuals{
      .seq = event.seq - model_.seq - 1 - wrapped,
      .operation_id = event.operation_id - (has_operation(event.kind) ? model_.operation_id + 1 : 0),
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

// Writes what varies between the events of one form, and gives the form's modes. `old` is for a resize.
[[gnu::always_inline]] inline uint64_t EventEncoder::put_fields(EventRole role, uint32_t thread_id, uint32_t stack_id,
                                                                uint64_t id, BlockExtent block, BlockExtent old) {
  ThreadModel& thread = model_.thread(thread_id);
  uint64_t modes = put_stack_id(thread, stack_id);
  switch (role) {
    case EventRole::acquires:
      columns.sizes.put_reserved(block.len);
      modes |= put_address(thread, block);
      model_.allocation_id = std::max(model_.allocation_id, id);
      model_.blocks.set(id, block);
      break;
    case EventRole::releases:
      modes |= put_old_block(thread, id, block);
      thread.bin(block.len).add(block.address);
      break;
    case EventRole::resizes:
      modes |= put_old_block(thread, id, old);
      columns.sizes.put_reserved(block.len);
      if (block.address != old.address) {
        modes |= put_address(thread, block);
        thread.bin(old.len).add(old.address);
      }
      model_.blocks.set(id, block);
      break;
    case EventRole::other: columns.sizes.put_reserved(block.len); break;
  }
  return modes;
}

void EventEncoder::put_event(const Event& event) {
  const EventRole role = role_of(event.kind);
  Residuals residuals = residuals_of(event, role);
  model_.seq = event.seq;
  model_.operation_id = std::max(model_.operation_id, event.operation_id + (event.wraps ? 1 : 0));
  const uint64_t modes = put_fields(role, event.thread, event.stack_id, event.allocation_id, {event.address, event.len},
                                    {event.old_address, event.old_len});
  if (role == EventRole::other) {
    columns.addresses.put_reserved(has_operation(event.kind)
                                       ? zigzag(event.address - std::exchange(model_.other_address, event.address))
                                       : event.address);
  }
  put_form_number(event, residuals.any() ? modes | irregular : modes);
  if (!residuals.any()) return;
  model_.time_ns = event.time_ns;
  residuals.parent = parent_residual(event.parent_operation_id, event.operation_id);
  residuals.has_detail = event.detail != nullptr ? 1 : 0;
  put_residuals(columns, residuals);
  if (event.detail != nullptr) put_detail(columns, *event.detail);
}

void EventEncoder::reserve(size_t records) {
  for (ColumnWriter* column : columns.hot()) column->reserve(records * 2 * max_number_bytes);
}

size_t EventEncoder::put(std::span<const Event> events, size_t text_bytes) {
  events = events.first(std::min(events.size(), batch_records));
  reserve(events.size());
  for (const Event& event : events) {
    put_event(event);
    if (columns.text.bytes().size() >= text_bytes) return &event - events.data() + 1;
  }
  return events.size();
}

size_t EventEncoder::put(CallRun& run) {
  const CompactCall* const first = run.calls.data();
  const CompactCall* const end = first + std::min(run.calls.size(), batch_records);
  const CompactCall* call = first;
  reserve(end - first);
  uint64_t events = 0;
  if (run.seq == model_.seq + 1 && run.operation_id == model_.operation_id + 1 && run.time_ns == model_.time_ns &&
      run.operation_id < INT64_MAX) {
    for (const CompactCall* each = first; each != end; ++each) model_.blocks.prefetch_block(each->allocation_id);
    // Each kind gets code of its own.
    const auto put_as = [&](EventRole role, BlockExtent old) __attribute__((always_inline)) {
      put_shape(*call, put_fields(role, call->shape.thread, call->stack_id, call->allocation_id,
                                  {call->address, call->len}, old));
      events += 1 + call->shape.wrapped_events();
    };
    for (; call < end; ++call) {
      if (call->shape.kind == Kind::free) {
        put_as(EventRole::releases, {});
      } else if (call->shape.kind == Kind::remap) {
        put_as(EventRole::resizes, {call[1].address, call[1].len});
        ++call;
      } else if (call->allocation_id == model_.allocation_id + 1 + call->shape.wrapped_events()) [[likely]] {
        put_as(EventRole::acquires, {});
      } else {
        break;
      }
    }
  }
  model_.seq += events;
  model_.operation_id += events;
  run.skip(call - first, events);
  if (call != first) return call - first;
  put_event(run.take_event());  // It has residuals.
  return 1;
}

}  // namespace tinyprof::ledger::packed
