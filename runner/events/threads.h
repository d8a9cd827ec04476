// What the collector knows of each thread of an image, and the numbering of its operations.
#pragma once

#include <cstdint>
#include <vector>

#include "runner/events/newest_blocks.h"
#include "runner/events/stack_tree.h"
#include "shared/ledger/model/event.h"
#include "shared/protocol/records.h"

namespace tinyprof::runner {

// An operation gets its id when it starts, and its event when it ends.
struct OperationIds {
  uint64_t id = 0;
  uint64_t parent = 0;
  bool with_backing = false;  // The next id is taken too, for the `malloc` or `free` inside an operator.

  [[nodiscard]] uint64_t innermost() const { return with_backing ? id + 1 : id; }
};

struct Thread {
  // A heap call that has made page operations, and has not returned.
  struct OpenCall {
    OperationIds ids;
    protocol::EnclosingCall call;
    uint32_t node;
  };
  // A custom allocator between its begin and its report.
  struct OpenRequest {
    OperationIds ids;  // 0 until it has a child.
    uint32_t allocator;
    uint32_t node;
    uint64_t stamp;
  };

  uint32_t id = 0;
  uint32_t scope = 0;
  NewestBlocks::Owner newest;
  uint64_t scopes_past_limit = 0;  // Entered, and not recorded.
  std::vector<OpenRequest> requests;
  std::vector<OpenCall> calls;
};

class OperationCounter {
 public:
  explicit OperationCounter(const StackTree& stacks) : stacks_(stacks) {}

  // For a call that the thread makes at this node of the stack tree.
  OperationIds begin(Thread& thread, uint32_t node, bool with_backing) {
    return begin_under(thread.requests.empty() ? 0 : request_around(thread, node), with_backing);
  }
  OperationIds begin_under(uint64_t parent, bool with_backing) {
    const uint64_t id = next_id_;
    next_id_ += with_backing ? 2 : 1;
    return {id, parent, with_backing};
  }

  // The first of `count` new allocation ids.
  uint64_t take_allocation_ids(uint64_t count) { return (next_allocation_id_ += count) - count; }
  [[nodiscard]] uint64_t next_id() const { return next_id_; }
  [[nodiscard]] uint64_t next_allocation_id() const { return next_allocation_id_; }

 private:
  uint64_t request_around(Thread& thread, uint32_t node);

  uint64_t next_id_ = 1;
  uint64_t next_allocation_id_ = 1;
  const StackTree& stacks_;
};

inline void describe(ledger::Event& event, const OperationIds& ids, const Thread& thread, Call call,
                     uint32_t stack_id) {
  event.operation_id = ids.id;
  event.parent_operation_id = ids.parent;
  event.thread = thread.id;
  event.scope_id = thread.scope;
  event.call = call;
  event.stack_id = stack_id;
}

// 0 if none was asked for, or if v3's 32 bits cannot hold it.
constexpr uint32_t alignment_of(const protocol::Head& head) {
  return head.alignment_log2 == 0 || head.alignment_log2 >= 32 ? 0 : 1U << head.alignment_log2;
}

// A call from a signal handler is no child of the request that the signal interrupted.
inline uint64_t OperationCounter::request_around(Thread& thread, uint32_t node) {
  const uint32_t handlers = stacks_.signal_frames(node);
  auto first = thread.requests.end();
  while (first != thread.requests.begin() && stacks_.signal_frames(std::prev(first)->node) == handlers) --first;
  uint64_t parent = 0;
  for (; first != thread.requests.end(); ++first) {
    if (first->ids.id == 0) first->ids = begin_under(parent, false);
    parent = first->ids.id;
  }
  return parent;
}

}  // namespace tinyprof::runner
