#include "shared/ledger/packed/event_decoder.h"

#include <utility>

#include "shared/ledger/packed/records.h"

namespace tinyprof::ledger::packed {
namespace {

void set_form(Event& event, const Form& form) {
  std::memcpy(reinterpret_cast<char*>(&event) + form_offset, &form, sizeof form);
}

}  // namespace

[[gnu::always_inline]] inline uint64_t EventDecoder::take_stack_id(ThreadModel& thread, uint8_t modes) {
  if ((modes & stack_is_new) != 0) return ++model_.stack_id;
  return thread.stack_id += unzigzag(columns.stack_ids.take_unchecked());
}

[[gnu::always_inline]] inline uint64_t EventDecoder::take_block_id(ThreadModel& thread, uint8_t modes) {
  if ((modes & id_none) != 0) return 0;
  const uint64_t number = columns.block_ids.take_unchecked();
  const uint64_t id =
      (modes & id_by_neighbor) != 0 ? thread.neighbor_id + unzigzag(number) : model_.allocation_id - number;
  thread.neighbor_id = model_.allocation_id - id >= young_age ? id : thread.neighbor_id;
  return id;
}

[[gnu::always_inline]] inline BlockExtent EventDecoder::take_old_block(uint64_t id, uint8_t modes) {
  if ((modes & block_forgotten) == 0) return model_.blocks.get(id);
  model_.forgotten_address += unzigzag(columns.forgotten.take_unchecked());
  return {model_.forgotten_address, columns.forgotten.take_unchecked()};
}

[[gnu::always_inline]] inline uint64_t EventDecoder::take_address(ThreadModel& thread, uint64_t len, uint8_t modes) {
  const unsigned mode = modes & address_bits;
  const uint64_t cached = thread.bin(len).take();
  if (mode == address_cached) return cached;
  uint64_t address = thread.frontier;
  if (mode != address_follows)
    address += unzigzag(columns.addresses.take_unchecked()) << (mode == address_in_steps ? 4 : 0);
  thread.frontier = address + ThreadModel::chunk_bytes(len);
  return address;
}

[[gnu::always_inline]] inline Event* EventDecoder::take_event(const KnownForm& known, const Residuals& residuals,
                                                              const Detail* detail, Event* out) {
  ThreadModel& thread = *known.thread;
  const uint8_t modes = known.form.modes;
  const uint64_t wrapped = known.wraps ? 1 : 0;
  const uint64_t stack_id = take_stack_id(thread, modes);
  uint64_t operation_id = model_.operation_id + 1;
  uint64_t id = residuals.allocation_id;
  BlockExtent block;
  BlockExtent old;

  switch (known.role) {
    case EventRole::acquires:
      block.len = columns.sizes.take_unchecked();
      old.address = block.address = take_address(thread, block.len, modes);
      id += known.form.tracked ? model_.allocation_id + 1 + wrapped : 0;
      model_.allocation_id = std::max(model_.allocation_id, id);
      model_.blocks.set(id, block);
      break;
    case EventRole::releases:
      id = take_block_id(thread, modes);
      old = block = take_old_block(id, modes);
      thread.bin(block.len).add(block.address);
      break;
    case EventRole::resizes:
      id = take_block_id(thread, modes);
      old = take_old_block(id, modes);
      block = {old.address, columns.sizes.take_unchecked()};
      if ((modes & address_bits) != address_in_place) {
        block.address = take_address(thread, block.len, modes);
        thread.bin(old.len).add(old.address);
      }
      model_.blocks.set(id, block);
      break;
    case EventRole::other:
      block.len = columns.sizes.take_unchecked();
      block.address = columns.addresses.take_unchecked();
      if (has_operation(known.form.kind)) {
        block.address = model_.other_address += unzigzag(block.address);
      } else {
        operation_id = 0;
      }
      old = block;
      break;
  }

  const uint64_t seq = model_.seq += 1 + wrapped + residuals.seq;
  const uint64_t time_ns = model_.time_ns += residuals.time_ns;
  operation_id += residuals.operation_id;
  model_.operation_id = std::max(model_.operation_id, operation_id + wrapped);

  // Both events are filled from registers: copying the one just stored would stall the processor.
  const auto fill = [&](const Form& form, uint64_t event_seq, uint64_t operation, uint64_t parent,
                        uint64_t allocation) {
    out->seq = event_seq;
    out->operation_id = operation;
    out->parent_operation_id = parent;
    out->allocation_id = allocation;
    out->address = block.address;
    out->old_address = old.address + residuals.old_address;
    out->len = block.len;
    out->old_len = old.len + residuals.old_len;
    out->time_ns = time_ns;
    out->detail = detail;
    out->stack_id = static_cast<uint32_t>(stack_id);
    set_form(*out++, form);
  };
  if (wrapped != 0) {
    const Event inner = wrapped_call({.seq = seq, .operation_id = operation_id, .allocation_id = id});
    fill(known.wrapped, inner.seq, inner.operation_id, inner.parent_operation_id, inner.allocation_id);
  }
  fill(known.form, seq, operation_id, parent_residual(residuals.parent, operation_id), id);
  return out;
}

[[gnu::noinline]] Event* EventDecoder::take_irregular_event(const KnownForm& known, Event* out) {
  const Residuals residuals = take_residuals(columns);
  Detail* detail = residuals.has_detail != 0 ? &details_.emplace_back() : nullptr;
  if (detail != nullptr) take_detail(columns, *detail);
  return take_event(known, residuals, detail, out);
}

void EventDecoder::add_form() {
  if (forms_.size() == max_forms) throw_damaged("there are too many forms of event");
  KnownForm known{};
  known.form = take_form(columns);
  known.thread = &model_.thread(known.form.thread);
  known.role = role_of(known.form.kind);
  known.wraps = std::exchange(known.form.wraps, false);
  Event outer;
  set_form(outer, known.form);
  const Event inner = wrapped_call(outer);
  std::memcpy(&known.wrapped, reinterpret_cast<const char*>(&inner) + form_offset, offsetof(Form, modes));
  forms_.push_back(known);
}

EventDecoder::Batch EventDecoder::take() {
  details_.clear();
  Batch batch;
  Event* out = events_.data();
  for (size_t count = 0; count < batch_records && !columns.records.at_end(); ++count) {
    const uint64_t code = columns.records.take_small_unchecked();
    uint64_t index = code - first_form;
    if (index >= forms_.size()) [[unlikely]] {
      if (code >= first_form) throw_damaged("an event has a form that is not defined");
      if (code == forget_forms) {
        forms_.clear();
        continue;
      }
      if (code != new_form) {
        batch.then = static_cast<Code>(code);
        break;
      }
      index = forms_.size();
      add_form();
    }
    const KnownForm& known = forms_[index];
    out = (known.form.modes & irregular) != 0 ? take_irregular_event(known, out) : take_event(known, {}, nullptr, out);
  }
  for (const ColumnReader* column : columns.hot()) column->check();
  batch.events = {events_.data(), out};
  return batch;
}

}  // namespace tinyprof::ledger::packed
