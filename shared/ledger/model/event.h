// The event model: one v3 event, as both encodings hold it and as the replay consumes it. See docs/ledger.md.
#pragma once

#include <cstdint>
#include <string>

#include "shared/protocol/call.h"

namespace tinyprof::ledger {

// The ordinals of these enumerations are v3's, and break ties when reports sort.
enum class Kind : uint8_t {
  trace_start,
  trace_stop,
  allocator,
  scope_enter,
  scope_exit,
  alloc,
  free,
  release,
  resize,
  remap,
  lifecycle,
  map,
  unmap,
  protect,
  discard,
  decommit,
  snapshot,
  census,
  advise,
};
enum class Layer : uint8_t { backing_boundary, logical_allocator, physical_page };
enum class Producer : uint8_t {
  arena,
  bump,
  buffer_first,
  fixed_buffer,
  debug,
  pool,
  process,
  phase,
  limit,
  boundary,
  sys_memory,
  custom,
};
enum class Disposition : uint8_t { none, invalidate, end };
enum class LifecycleReason : uint8_t {
  none,
  reset,
  clear_and_free,
  clear_retaining_current,
  clear_retaining_largest,
  clear_retaining_capacity,
  clear_retaining_capacity_limit,
  deinit,
};

// The allocators that every recording of ours declares. Annotated allocators follow them.
inline constexpr uint32_t malloc_allocator = 0;
inline constexpr uint32_t new_allocator = 1;
inline constexpr uint32_t page_allocator = 2;
inline constexpr uint32_t first_annotated_allocator = 3;

// Facts that the v3 format has no field for are stored as notes on `snapshot` events: a topic and one JSON object.
// notes.h has the typed forms.
struct Note {
  std::string topic;  // Empty: the event carries no note.
  std::string json;
  bool operator==(const Note&) const = default;
};

// The fields that few events have, kept apart so that an Event stays small.
struct Detail {
  uint64_t return_address = 0;
  uint64_t recording_failures = 0;
  uint64_t producer_id = 0;
  uint64_t generation = 0;
  uint64_t owner_cookie = 0;
  Disposition lifecycle_disposition = Disposition::none;
  LifecycleReason lifecycle_reason = LifecycleReason::none;
  bool retains_freed_memory = false;
  bool lifecycle_instrumented = false;
  bool observation_prefix_complete = true;
  uint32_t protection = 0;  // Ours. PROT_* of an mmap or mprotect.
  uint32_t page_flags = 0;  // Ours. MAP_* of an mmap, MREMAP_* of an mremap, MADV_* of an madvise.
  std::string label;
  std::string scope;
  Note note;
  bool operator==(const Detail&) const = default;
};

struct Event {
  uint64_t seq = 0;
  uint64_t operation_id = 0;
  uint64_t parent_operation_id = 0;
  uint64_t allocation_id = 0;
  uint64_t address = 0;
  uint64_t old_address = 0;  // Equal to `address` unless the block moved.
  uint64_t len = 0;
  uint64_t old_len = 0;
  uint64_t time_ns = 0;            // Ours. Since the run began; many events in a row share one value.
  const Detail* detail = nullptr;  // Null: all at their defaults. Valid only during the call that passes the event.
  uint32_t stack_id = 0;
  uint32_t scope_id = 0;
  uint32_t allocator_id = 0;
  uint32_t alignment = 0;
  uint32_t thread = 0;  // Ours. The kernel's thread id.
  Kind kind = Kind::trace_start;
  Layer layer = Layer::backing_boundary;
  Producer producer = Producer::boundary;
  Call call = Call::unknown;  // Ours.
  bool succeeded = true;
  bool tracked = true;
  // A shorthand that is only for writing; readers always expand it. If set, this `new` or `delete` stands for two
  // events, wrapped_call(*this) and then itself.
  bool wraps = false;
};

// The `malloc` or `free` inside an event that `wraps`.
constexpr Event wrapped_call(const Event& outer) {
  Event inner = outer;
  inner.seq = outer.seq - 1;
  inner.operation_id = outer.operation_id + 1;
  inner.parent_operation_id = outer.operation_id;
  inner.allocation_id = outer.allocation_id == 0 ? 0 : outer.allocation_id - 1;
  inner.allocator_id = malloc_allocator;
  inner.layer = Layer::backing_boundary;
  inner.producer = Producer::boundary;
  inner.call = outer.kind == Kind::free ? Call::free : outer.alignment == 0 ? Call::malloc : Call::aligned_alloc;
  inner.wraps = false;
  return inner;
}

constexpr bool is_memory_operation(Kind kind) {
  return (kind >= Kind::alloc && kind <= Kind::decommit && kind != Kind::lifecycle) || kind == Kind::advise;
}

constexpr uint64_t requested_bytes(const Event& event) {
  const bool ends = event.kind == Kind::free || event.kind == Kind::release || event.kind == Kind::unmap;
  return ends ? event.old_len : event.len;
}

static_assert(sizeof(Event) == 112, "the collector and the replay handle millions of these a second");

}  // namespace tinyprof::ledger
