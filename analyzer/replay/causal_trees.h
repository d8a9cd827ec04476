// Puts operations together into trees, to tell which blocks are the heap's and which pages are the allocator's.
//
// Children come before their parents, so a nested allocation waits here until its ancestors are known: inside a heap
// call it is only that call's backing, and inside an arena's call it is a heap block. Frees and resizes need not wait.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <list>
#include <optional>
#include <vector>

#include "analyzer/replay/dangling.h"
#include "analyzer/replay/live_blocks.h"
#include "analyzer/replay/operation_ids.h"
#include "shared/ledger/reader.h"

namespace tinyprof::analyzer {

class CausalTrees {
 public:
  CausalTrees(Ledger& ledger, const ledger::Reader& reader, const std::vector<Consumer*>& consumers);

  // `next` is the event after it, if that is at hand. Throws for what breaks v3's causal rules.
  void add(const Operation& operation, const ledger::Event* next);
  void prefetch(const ledger::Event& event) { blocks_.prefetch(event); }

  // At the end: counts what still waits, and returns the operations whose parents never came.
  std::vector<Orphan> finish();
  std::optional<uint64_t> first_missing_id() { return ids_.first_gap(); }

 private:
  struct WaitingBlock {
    ledger::Event event;
    StackIndex stack = 0;
    bool in_window = true;
    std::optional<ledger::Event> owner;
  };
  struct WaitingPages {
    ledger::Event event;
    uint32_t protection = 0;
    uint32_t flags = 0;
    StackIndex stack = 0;
    bool in_window = true;
    uint32_t heap_calls_around = 0;
  };
  // What has come of an operation that has not come itself. Lists, since a deep tree hands them up many times.
  struct Children {
    Orphan first;
    std::list<uint64_t> blocks;        // Keys into waiting_blocks_, of direct children.
    std::list<uint64_t> owned_blocks;  // Those that an annotated call has claimed.
    std::vector<WaitingPages> pages;
  };

  [[nodiscard]] bool is_heap_call(const ledger::Event& event) const;
  void follow_existing_block(const Operation& operation);
  void add_root(const Operation& operation);
  void add_child(const Operation& operation);
  Children& siblings_of(const Operation& operation);
  void adopt(const Operation& parent, Children children);
  void adopt_pages(const Operation& parent, std::vector<WaitingPages>& pages);
  // Counts a waiting block as the heap's. Returns false if none waits under this key.
  bool settle_block(uint64_t key);
  void announce(const WaitingPages& pages, const ledger::Event* owner);
  static WaitingPages page_operation(const Operation& operation);

  Ledger& ledger_;
  const ledger::Reader& reader_;
  const std::vector<Consumer*>& consumers_;
  OperationIds ids_;
  LiveBlocks blocks_;
  absl::flat_hash_map<uint64_t, Children> open_;  // By the parent's id.
  absl::flat_hash_map<uint64_t, WaitingBlock> waiting_blocks_;
};

}  // namespace tinyprof::analyzer
