// Turns the records of the malloc family and of the operators into events, matching each free with its block.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "runner/events/block_index.h"
#include "runner/events/event_stream.h"
#include "runner/events/heap_accounts.h"
#include "runner/events/threads.h"

namespace tinyprof::runner {

struct HeapTotals {
  uint64_t calls = 0;
  uint64_t peak_bytes = 0;
  uint64_t leaked_bytes = 0;   // All that is live, until the image's ledger is closed.
  uint64_t runtime_bytes = 0;  // From then on: live too, but kept by the runtime.
};

class HeapEvents {
 public:
  HeapEvents(EventStream& events, StackTree& stacks, OperationCounter& operations, uint64_t sample_bytes,
             uint64_t start_ns)
      : events_(events),
        stacks_(stacks),
        operations_(operations),
        sample_bytes_(sample_bytes),
        accounts_(sample_bytes, start_ns) {}

  // Calls wait in a short queue while their entries in the index are prefetched. Call flush_queue() before any other
  // event is added, and before the thread changes in any other way.
  [[gnu::always_inline]] void add(const Record& record, Thread& thread, StackPath::Known stack) {
    const size_t place = queued_;
    const uint64_t address = record.words[2];
    HeapCall& call = queue_[place];
    call.head = record.head;
    call.stamp = record.stamp;
    call.thread = &thread;
    call.stack = stack;
    call.fixed.address = address;
    call.fixed.size = record.words[record.head.type == protocol::Type::free ? 2 : 3];
    if (record.head.type == protocol::Type::reallocate) [[unlikely]] {
      call.fixed.old_address = record.words[4];
      call.fixed.release_stamp = record.words[5];
      blocks_.prefetch(call.fixed.old_address);
    }
    blocks_.prefetch(address);
    accounts_.prefetch(stack.stack_id);  // A free has no use for it, but a branch would cost more.
    queued_ = place + 1;
    if (place + 1 == queue_.size()) flush_queue();
  }
  void flush_queue();

  // The thread has ended inside these calls. They are closed as failures.
  void abandon_calls(Thread& thread);

  // Ends the displaced blocks whose free never came. Each of `threads` may have had one under way.
  void expire_displaced(uint64_t threads, bool ended);

  // Is called before the free with which the live heap has begun to fall from a new high.
  void at_each_peak(std::function<void()> call) { at_peak_ = std::move(call); }

  [[nodiscard]] HeapTotals totals() const {
    return {accounts_.calls(), accounts_.meter().peak_bytes(), accounts_.meter().live_bytes()};
  }
  [[nodiscard]] HeapAccounts& accounts() { return accounts_; }
  [[nodiscard]] const HeapAccounts& accounts() const { return accounts_; }
  // For a checkpoint. If it is written, tell its number.
  ledger::EncodedBlocks encode_blocks();
  void checkpointed(uint32_t number);
  // What is live at these addresses, by the id of its stack.
  [[nodiscard]] std::map<uint32_t, ledger::Amount> live_at(std::span<const uint64_t> addresses);
  [[nodiscard]] const BlockIndex& blocks() const { return blocks_; }
  // The stacks at which new[] has made a block that may be only the count of an empty array.
  [[nodiscard]] const absl::flat_hash_set<uint32_t>& cookie_stacks() const { return cookie_stacks_; }
  [[nodiscard]] bool has_freed_unknown_block() const { return unknown_frees_ != 0; }
  [[nodiscard]] uint64_t unknown_frees() const { return unknown_frees_; }
  // Blocks that ended with no call that the agent saw.
  [[nodiscard]] uint64_t unseen_frees() const { return unseen_frees_; }

 private:
  struct HeapCall {
    protocol::Head head;
    uint64_t stamp;
    Thread* thread;
    StackPath::Known stack;
    protocol::Reallocate fixed;  // The other types have its first words.
  };

  void allocate(const HeapCall& call);
  void free(const HeapCall& call, uint64_t address, uint64_t release_stamp);
  void reallocate(const HeapCall& call);
  OperationIds ids_for(const HeapCall& call, bool with_backing);
  ledger::Event& add_event(ledger::Kind kind, const HeapCall& call, const OperationIds& ids, bool is_operator);
  static bool is_compact(const HeapCall& call);
  void add_compact(ledger::Kind kind, const HeapCall& call, const HeapBlock& block, ledger::Via via,
                   uint8_t alignment_log2);
  HeapBlock new_block(const HeapCall& call, bool with_backing);
  void keep(const HeapBlock& block, const HeapCall& call);
  void allocate_with_event(const HeapCall& call);
  void add_unknown_free(const HeapCall& call, uint64_t address);
  void add_free_event(const HeapCall& call, const HeapBlock& block);
  void count_allocation(const HeapBlock& block, const HeapCall& call, bool is_call);
  void count_free(const HeapBlock& block, bool may_be_temporary);

  EventStream& events_;
  StackTree& stacks_;
  OperationCounter& operations_;
  uint64_t sample_bytes_;
  BlockIndex blocks_;
  HeapAccounts accounts_;
  uint32_t last_checkpoint_ = 0;
  uint64_t first_id_after_checkpoint_ = 0;
  absl::flat_hash_map<uint64_t, uint32_t> resized_after_;  // LiveBlock::resized_after by id, where it is not 0.
  std::function<void()> at_peak_ = [] {};
  uint64_t next_notable_peak_ = 1 << 20;
  uint64_t unseen_frees_ = 0;
  absl::flat_hash_set<uint32_t> cookie_stacks_;
  uint64_t unknown_frees_ = 0;
  size_t queued_ = 0;
  std::array<HeapCall, 64> queue_;
};

}  // namespace tinyprof::runner
