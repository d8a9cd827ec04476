// The compact form of nearly all events: heap calls that succeeded, on a block that is tracked, with no parent and no
// child but the `malloc` or `free` inside an operator. It is how they pass between threads, and in and out of columns.
#pragma once

#include <cstdint>
#include <span>

#include "shared/ledger/model/event.h"

namespace tinyprof::ledger {

// Which allocators a call went through.
enum class Via : uint8_t { malloc, operator_alone, operator_and_malloc };

constexpr Layer layer_of(Via via) { return via == Via::malloc ? Layer::backing_boundary : Layer::logical_allocator; }
constexpr Producer producer_of(Via via) { return via == Via::malloc ? Producer::boundary : Producer::process; }

// What many calls have in common, in one word.
struct CallShape {
  uint32_t thread;
  Kind kind;  // alloc, free or remap.
  Call call;
  Via via;
  uint8_t alignment_log2;  // 0: none was asked for.

  [[nodiscard]] constexpr uint64_t wrapped_events() const { return static_cast<uint64_t>(via) / 2; }
};

// A remap takes two of these. The second has only the old block's `address` and `len`.
struct CompactCall {
  uint64_t address;
  uint64_t len;
  uint64_t allocation_id;
  uint32_t stack_id;
  uint32_t scope_id;
  CallShape shape;

  [[nodiscard]] constexpr size_t entries() const { return shape.kind == Kind::remap ? 2 : 1; }
};

// Sets the fields of an event that the call has, but for `wraps` and the old block.
[[gnu::always_inline]] inline void describe_call(const CompactCall& call, Event& event) {
  event.allocation_id = call.allocation_id;
  event.address = call.address;
  event.len = call.len;
  event.stack_id = call.stack_id;
  event.scope_id = call.scope_id;
  event.allocator_id = call.shape.via == Via::malloc ? malloc_allocator : new_allocator;
  event.alignment = 1U << call.shape.alignment_log2 & ~1U;
  event.thread = call.shape.thread;
  event.kind = call.shape.kind;
  event.layer = layer_of(call.shape.via);
  event.producer = producer_of(call.shape.via);
  event.call = call.shape.call;
}

// Calls of one time that follow each other, and take the next `seq` and operation id in turn.
struct CallRun {
  uint64_t seq = 0;  // These two are the first to be taken.
  uint64_t operation_id = 0;
  uint64_t time_ns = 0;
  std::span<const CompactCall> calls;

  // Leaves out the first entries, which stand for this many events.
  void skip(size_t entries, uint64_t events) {
    calls = calls.subspan(entries);
    seq += events;
    operation_id += events;
  }

  // Removes the first call, and gives its event. That may be one that `wraps`.
  Event take_event() {
    const CompactCall& call = calls.front();
    const CompactCall& old = calls[call.entries() - 1];
    const uint64_t wrapped = call.shape.wrapped_events();
    Event event{.seq = seq + wrapped,
                .operation_id = operation_id,
                .old_address = old.address,
                .old_len = call.shape.kind == Kind::alloc ? 0 : old.len,
                .time_ns = time_ns,
                .wraps = wrapped != 0};
    describe_call(call, event);
    skip(call.entries(), 1 + wrapped);
    return event;
  }
};

}  // namespace tinyprof::ledger
