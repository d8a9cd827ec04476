// Puts operations together into trees, to tell which blocks are the heap's and which pages are the allocator's.
//
// Children come before their parents, so a page operation waits here until its ancestors are known. An allocation is
// applied at once, or the heap's peak would be wrong. That is possible because the `malloc` that backs a `new` is
// directly followed by that `new`, and any other nested one is a block that an annotated allocator took from the heap.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analyzer/replay/live_blocks.h"
#include "analyzer/replay/operation_ids.h"
#include "analyzer/replay/result.h"
#include "shared/ledger/io/reader.h"

namespace tinyprof::analyzer {

class CausalTrees {
 public:
  CausalTrees(ReplayResult& ledger, const ledger::Reader& reader, const std::vector<Consumer*>& consumers);

  // Call it first for every event, operation or not.
  void look_ahead(const ledger::Event& event) {
    if (undecided_) decide(&event);
  }
  // The same at a checkpoint, which never stands between a `malloc` and the `new` that it backs.
  void look_ahead() { decide(nullptr); }
  // `next` is the event after it, if that is at hand. Throws for what breaks v3's causal rules.
  void add(const Operation& operation, const ledger::Event* next);
  // A shortcut for calls that are all in the window or all outside it, in a ledger of ours. Removes those at the start
  // of the run that break no rule.
  void add_fast(ledger::CallRun& run, bool in_window);

  // For going on from a checkpoint: announces one of its mappings, and takes the operations that are under way there.
  void restore(const ledger::PageOperation& operation, bool in_window);
  void resume(uint64_t next_operation_id, std::span<const ledger::PageOperation> waiting, bool in_window);

  // At the end: counts what still waits, and returns the operations whose parents never came.
  std::vector<Orphan> finish();
  std::optional<uint64_t> first_missing_id() { return ids_.first_gap(); }
  LiveBlocks& blocks() { return blocks_; }

 private:
  struct NestedAllocation {
    ledger::Event event;
    StackIndex stack = 0;
    bool in_window = true;
  };
  struct WaitingPages {
    ledger::Event event;
    uint32_t protection = 0;
    uint32_t flags = 0;
    StackIndex stack = 0;
    bool in_window = true;
    uint32_t heap_calls_around = 0;
  };
  // What is known of the children that arrived before their parent.
  struct Children {
    Orphan first;
    std::vector<WaitingPages> pages;
  };

  [[nodiscard]] bool is_heap_call(const ledger::Event& event) const;
  [[nodiscard]] bool backs(const ledger::Event& child, const ledger::Event* next) const;
  void follow_existing_block(const Operation& operation);
  void add_root(const Operation& operation);
  void add_root_pages(const Operation& operation);
  void add_child(const Operation& operation);
  Children& siblings_of(const Operation& operation);
  void decide(const ledger::Event* next);
  void adopt(const Operation& parent);
  void announce(const WaitingPages& pages, const ledger::Event* owner);
  static WaitingPages page_operation(const Operation& operation);
  static WaitingPages page_operation(const ledger::PageOperation& saved, bool in_window);

  ReplayResult& ledger_;
  const ledger::Reader& reader_;
  const std::vector<Consumer*>& consumers_;
  OperationIdSet ids_;
  LiveBlocks blocks_;
  absl::flat_hash_map<uint64_t, Children> open_;  // By the parent's id.
  std::optional<NestedAllocation> undecided_;     // The last event, if it is one.
};

}  // namespace tinyprof::analyzer
