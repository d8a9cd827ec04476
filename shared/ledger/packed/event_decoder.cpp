#include "shared/ledger/packed/event_decoder.h"

#include <utility>

#include "shared/ledger/packed/records.h"

namespace tinyprof::ledger::packed {
namespace {

void set_form(Event& event, const Form& form) {
  std::memcpy(reinterpret_cast<char*>(&event) + form_offset, &form, sizeof form);
}

// None unless describe_call gives the form back.
std::optional<CallShape> shape_of(const Form& form) {
  const Via via = form.wraps                           ? Via::operator_and_malloc
                  : form.allocator_id == new_allocator ? Via::operator_alone
                                                       : Via::malloc;
  const CallShape shape{form.thread, form.kind, form.call, via,
                        static_cast<uint8_t>(std::countr_zero(form.alignment) % 32)};
  Event event;
  describe_call({.address = 0, .len = 0, .allocation_id = 0, .stack_id = 0, .scope_id = 0, .shape = shape}, event);
  const bool is_heap_call = form.kind == Kind::alloc || form.kind == Kind::free || form.kind == Kind::remap;
  const bool fits = is_heap_call && form.succeeded && form.tracked && (form.modes & irregular) == 0 &&
                    event.allocator_id == form.allocator_id && event.layer == form.layer &&
                    event.producer == form.producer && event.alignment == form.alignment;
  return fits ? std::optional(shape) : std::nullopt;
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

[[gnu::always_inline]] inline EventDecoder::Fields EventDecoder::take_fields(const KnownForm& known, EventRole role,
                                                                             uint64_t id_residual) {
  ThreadModel& thread = *known.thread;
  const uint8_t modes = known.form.modes;
  Fields fields{static_cast<uint32_t>(take_stack_id(thread, modes)), id_residual, {}, {}};
  auto& [stack_id, id, block, old] = fields;
  switch (role) {
    case EventRole::acquires:
      block.len = columns.sizes.take_unchecked();
      old.address = block.address = take_address(thread, block.len, modes);
      id += known.form.tracked ? model_.allocation_id + 1 + (known.form.wraps ? 1 : 0) : 0;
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
      if (has_operation(known.form.kind)) block.address = model_.other_address += unzigzag(block.address);
      old = block;
      break;
  }
  return fields;
}

void EventDecoder::take_event(const KnownForm& known, Slice& slice) {
  const Residuals residuals = (known.form.modes & irregular) != 0 ? take_residuals(columns) : Residuals();
  Detail detail;
  if (residuals.has_detail != 0) take_detail(columns, detail);
  const auto [stack_id, id, block, old] = take_fields(known, known.role, residuals.allocation_id);
  const uint64_t wrapped = known.form.wraps ? 1 : 0;
  const uint64_t operation_id = (has_operation(known.form.kind) ? model_.operation_id + 1 : 0) + residuals.operation_id;
  model_.operation_id = std::max(model_.operation_id, operation_id + wrapped);
  Event event{.seq = model_.seq += 1 + wrapped + residuals.seq,
              .operation_id = operation_id,
              .parent_operation_id = parent_residual(residuals.parent, operation_id),
              .allocation_id = id,
              .address = block.address,
              .old_address = old.address + residuals.old_address,
              .len = block.len,
              .old_len = old.len + residuals.old_len,
              .time_ns = model_.time_ns += residuals.time_ns,
              .detail = residuals.has_detail != 0 ? &detail : nullptr,
              .stack_id = stack_id};
  set_form(event, known.form);
  event.wraps = false;
  const std::array events{wrapped_call(event), event};
  slice.add(std::span(events).last(1 + wrapped));
}

// Takes a compact call whose code has been read, and those that follow it.
void EventDecoder::take_calls(const KnownForm& first, size_t& records_left, Slice& slice) {
  static_assert(2 * batch_records <= Slice::most_calls_at_once);
  CompactCall* const room = slice.room_for_calls();
  CompactCall* out = room;
  uint64_t events = 0;
  size_t left = records_left;
  ColumnReader records = columns.records;
  const std::span forms = forms_;
  for (const KnownForm* known = &first;; --left) {
    arch::prefetch_for_write(out + Slice::prefetch_calls);
    // Each kind gets code of its own.
    const auto take_as = [&](EventRole role) __attribute__((always_inline)) {
      auto [stack_id, id, block, old] = take_fields(*known, role, 0);
      *out++ = {block.address, block.len, id, stack_id, known->form.scope_id, known->shape};
      if (role == EventRole::resizes) *out++ = {old.address, old.len, 0, 0, 0, {}};
    };
    if (known->role == EventRole::releases) {
      take_as(EventRole::releases);
    } else if (known->role == EventRole::acquires) {
      take_as(EventRole::acquires);
    } else {
      take_as(EventRole::resizes);
    }
    events += 1 + known->shape.wrapped_events();
    if (left == 0 || records.at_end()) break;
    ColumnReader after = records;
    const uint64_t index = after.take_small_unchecked() - first_form;
    if (index >= forms.size() || !forms[index].is_compact) break;
    known = &forms[index];
    records = after;
  }
  columns.records = records;
  records_left = left;
  slice.add(CallRun{model_.seq + 1, model_.operation_id + 1, model_.time_ns, {room, out}});
  model_.seq += events;
  model_.operation_id += events;
}

void EventDecoder::add_form() {
  if (forms_.size() == max_forms) throw_damaged("there are too many forms of event");
  const Form form = take_form(columns);
  const std::optional<CallShape> shape = shape_of(form);
  forms_.push_back(
      {form, &model_.thread(form.thread), role_of(form.kind), shape.has_value(), shape.value_or(CallShape())});
}

std::optional<Code> EventDecoder::take(Slice& slice) {
  std::optional<Code> then;
  for (size_t left = batch_records; left != 0 && !then && !columns.records.at_end();) {
    --left;
    const uint64_t code = columns.records.take_small_unchecked();
    if (code == forget_forms) {
      forms_.clear();
    } else if (code != new_form && code < first_form) {
      then = static_cast<Code>(code);
    } else {
      const uint64_t index = code == new_form ? forms_.size() : code - first_form;
      if (code == new_form) add_form();
      if (index >= forms_.size()) throw_damaged("an event has a form that is not defined");
      const KnownForm& known = forms_[index];
      // In a ledger of another writer, the ids may be about to wrap around.
      const bool is_compact = known.is_compact && model_.operation_id < INT64_MAX;
      is_compact ? take_calls(known, left, slice) : take_event(known, slice);
    }
  }
  for (const ColumnReader* column : columns.hot()) column->check();
  return then;
}

}  // namespace tinyprof::ledger::packed
