#include "analyzer/replay/causal_trees.h"

#include <fmt/core.h>

#include <algorithm>

namespace tinyprof::analyzer {
namespace {

using ledger::Event;
using ledger::Kind;
using ledger::Layer;

// Pages are charged to the outermost heap call around them. Real nests are `new`, `realloc`, `malloc` at most, and
// the bound keeps a tree of any depth linear.
constexpr uint32_t max_heap_nesting = 8;

bool is_page_operation(const Event& event) {
  return event.layer == Layer::physical_page && event.kind != Kind::lifecycle;
}

Event without_detail(Event event) {
  event.detail = nullptr;
  return event;
}

[[noreturn]] void throw_bad_ids(const Event& event) {
  if (event.operation_id == 0) {
    throw Error("MissingCausalOperation",
                fmt::format("event {} has no operation_id; only `allocations` and `operations` do without", event.seq));
  }
  throw Error("CausalOperationCycle", event.parent_operation_id == event.operation_id
                                          ? fmt::format("operation {} names itself as its parent", event.operation_id)
                                          : fmt::format("operation {} names the later operation {} as its parent",
                                                        event.operation_id, event.parent_operation_id));
}

}  // namespace

CausalTrees::CausalTrees(ReplayResult& ledger, const ledger::Reader& reader, const std::vector<Consumer*>& consumers)
    : ledger_(ledger), reader_(reader), consumers_(consumers), blocks_(ledger, consumers) {}

// Other writers do not say which of their allocators is the process's heap, so there every outermost block counts.
inline bool CausalTrees::is_heap_call(const Event& event) const {
  return event.layer != Layer::physical_page && !(is_annotated(event) && ledger_.process);
}

inline bool CausalTrees::backs(const Event& child, const Event* next) const {
  return child.parent_operation_id != 0 && child.layer == Layer::backing_boundary && next != nullptr &&
         next->operation_id == child.parent_operation_id && ledger::is_memory_operation(next->kind) &&
         is_heap_call(*next);
}

inline void CausalTrees::follow_existing_block(const Operation& operation) {
  const Event& event = operation.event;
  const bool outermost = event.parent_operation_id == 0;
  if (event.kind == Kind::free || event.kind == Kind::release) {
    if (event.tracked) return blocks_.release(operation);
    if (outermost && is_heap_call(event) && ledger_.sample_bytes() == 0) ++ledger_.untracked_frees;
  } else if ((event.kind == Kind::remap || event.kind == Kind::resize) && event.succeeded) {
    const bool known = event.tracked && blocks_.resize(operation);
    if (!known && outermost && event.len != 0 && is_heap_call(event)) blocks_.count_call(operation, true);
  }
}

[[gnu::noinline]] void CausalTrees::add_root_pages(const Operation& operation) {
  announce(page_operation(operation), nullptr);
}

inline void CausalTrees::add_root(const Operation& operation) {
  const Event& event = operation.event;
  if (!event.succeeded) return;
  if (event.kind == Kind::alloc) blocks_.allocate(operation, is_heap_call(event));
  if (is_page_operation(event)) add_root_pages(operation);
}

void CausalTrees::add(const Operation& operation, const Event* next) {
  const Event& event = operation.event;
  if (event.parent_operation_id >= event.operation_id) throw_bad_ids(event);
  // Half of a C++ program's events are a `malloc` or `free` just before the `new` or `delete` that it backs. In our own
  // ledgers, the block of such a call is always that of its parent too.
  const bool only_backing = backs(event, next);
  if (!only_backing || !ledger_.process) follow_existing_block(operation);
  ids_.record(event.operation_id, event.parent_operation_id);

  if (!open_.empty()) adopt(operation);
  if (event.parent_operation_id == 0) return add_root(operation);
  if (!only_backing) add_child(operation);
}

CausalTrees::Children& CausalTrees::siblings_of(const Operation& operation) {
  const Event& event = operation.event;
  const auto [entry, added] = open_.try_emplace(event.parent_operation_id);
  if (added) {
    entry->second.first = {.event = without_detail(event),
                           .stack = operation.stack,
                           .return_address = event.detail != nullptr ? event.detail->return_address : 0,
                           .place = reader_.place(event)};
  }
  return entry->second;
}

[[gnu::noinline]] void CausalTrees::add_child(const Operation& operation) {
  const Event& event = operation.event;
  Children& siblings = siblings_of(operation);
  if (!event.succeeded) return;
  if (is_page_operation(event)) return siblings.pages.push_back(page_operation(operation));
  if (event.kind != Kind::alloc) return;

  if (is_annotated(event)) {
    blocks_.allocate(operation, false);
  } else if (ledger_.process) {
    undecided_ = {without_detail(event), operation.stack, operation.in_window};
  }
}

void CausalTrees::decide(const Event* next) {
  if (!undecided_) return;
  const NestedAllocation nested = *undecided_;
  undecided_.reset();
  if (!backs(nested.event, next)) blocks_.allocate({nested.event, nested.stack, nested.in_window}, true);
}

[[gnu::noinline]] void CausalTrees::adopt(const Operation& parent) {
  const auto children = open_.extract(parent.event.operation_id);
  if (!children) return;
  const bool heap_call = is_heap_call(parent.event);
  for (WaitingPages page : children.mapped().pages) {
    if (heap_call) {
      ++page.heap_calls_around;
      page.stack = parent.stack;
      page.in_window = parent.in_window;
    }
    if (heap_call && parent.event.parent_operation_id != 0 && page.heap_calls_around < max_heap_nesting) {
      siblings_of(parent).pages.push_back(page);
    } else {
      announce(page, is_annotated(parent.event) ? &parent.event : nullptr);
    }
  }
  if (!is_annotated(parent.event)) return;
  for (Consumer* consumer : consumers_) consumer->annotated_call_ended(parent.event);
}

CausalTrees::WaitingPages CausalTrees::page_operation(const Operation& operation) {
  const ledger::Detail* detail = operation.event.detail;
  return {.event = without_detail(operation.event),
          .protection = detail != nullptr ? detail->protection : 0,
          .flags = detail != nullptr ? detail->page_flags : 0,
          .stack = operation.stack,
          .in_window = operation.in_window};
}

void CausalTrees::announce(const WaitingPages& pages, const Event* owner) {
  const PageChange change{.event = pages.event,
                          .protection = pages.protection,
                          .flags = pages.flags,
                          .by_allocator = pages.heap_calls_around != 0,
                          .stack = pages.stack,
                          .thread = blocks_.thread_index(pages.event.thread),
                          .in_window = pages.in_window,
                          .owner = owner};
  for (Consumer* consumer : consumers_) consumer->pages_changed(change);
}

CausalTrees::WaitingPages CausalTrees::page_operation(const ledger::PageOperation& saved, bool in_window) {
  return {saved.event(), saved.protection, saved.flags, saved.stack, in_window, saved.by_allocator ? 1U : 0U};
}

void CausalTrees::restore(const ledger::PageOperation& operation, bool in_window) {
  announce(page_operation(operation, in_window), nullptr);
}

void CausalTrees::resume(uint64_t next_operation_id, std::span<const ledger::PageOperation> waiting, bool in_window) {
  ids_.resume(next_operation_id);
  open_.clear();
  for (const ledger::PageOperation& saved : waiting) {
    const WaitingPages pages = page_operation(saved, in_window);
    siblings_of({pages.event, pages.stack, in_window}).pages.push_back(pages);
  }
}

std::vector<Orphan> CausalTrees::finish() {
  decide(nullptr);
  std::vector<Orphan> orphans;
  orphans.reserve(open_.size());
  for (const auto& [parent, children] : open_) orphans.push_back(children.first);
  std::ranges::sort(orphans, {}, [](const Orphan& orphan) { return orphan.event.parent_operation_id; });

  for (const Orphan& orphan : orphans) {
    for (WaitingPages& page : open_[orphan.event.parent_operation_id].pages) {
      ++page.heap_calls_around;  // Assume that the missing parent was a heap call, as most are.
      announce(page, nullptr);
    }
  }
  return orphans;
}

}  // namespace tinyprof::analyzer
