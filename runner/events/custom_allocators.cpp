#include "runner/events/custom_allocators.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>

namespace tinyprof::runner {
namespace {

using ledger::Event;
using ledger::Kind;
using ledger::Producer;
using protocol::Action;

constexpr size_t max_open_requests = 64;
constexpr size_t max_name_bytes = 1024;
constexpr uint64_t largest_pool_block = uint64_t{64} << 30;  // Anything larger is probably an address.
constexpr std::array producers{Producer::arena, Producer::pool, Producer::bump, Producer::custom};  // By tinyprof_kind.

struct CustomBlock {
  uint64_t address;
  uint64_t id;
  uint64_t size;
  uint64_t stamp;
  uint32_t stack_id;
  uint32_t scope;

  void describe(Event& event) const {
    event.address = event.old_address = address;
    event.len = event.old_len = size;
    event.allocation_id = id;
    event.scope_id = scope;
  }
};

}  // namespace

struct CustomAllocators::Allocator {
  uint32_t id = 0;
  Producer producer = Producer::custom;
  uint64_t generation = 0;
  std::string hooked_name;  // Empty for one that makes its own reports.
  bool has_absurd_size = false;
  uint64_t frees = 0;
  uint64_t unknown_frees = 0;
  absl::flat_hash_map<uint64_t, CustomBlock> blocks;
  // Those whose address was given out again: their free is under way on another thread, or they last until a reset.
  std::multimap<uint64_t, CustomBlock> displaced;
};

struct CustomAllocators::Report {
  Allocator& allocator;
  const Thread& thread;
  OperationIds ids;
  uint32_t stack_id;
};

CustomAllocators::CustomAllocators(EventStream& events, StackTree& stacks, OperationCounter& operations)
    : events_(events), stacks_(stacks), operations_(operations) {}
CustomAllocators::~CustomAllocators() = default;

void CustomAllocators::declare(uint32_t number, uint64_t kind, const std::string& name) {
  std::unique_ptr<Allocator>& allocator = allocators_[number];
  if (allocator) return;
  allocator = std::make_unique<Allocator>();
  allocator->id = ledger::first_annotated_allocator + number - 1;
  allocator->producer = producers[std::min(kind, producers.size() - 1)];

  Event& event = events_.add(Kind::allocator);
  event.allocator_id = allocator->id;
  event.layer = ledger::Layer::logical_allocator;
  event.producer = allocator->producer;
  ledger::Detail& detail = events_.detail_of(event);
  detail.label = name.substr(0, max_name_bytes);
  detail.producer_id = number;
  detail.retains_freed_memory = allocator->producer != Producer::custom;
  detail.lifecycle_instrumented = true;
}

void CustomAllocators::declare_hooked(uint32_t number, const std::string& name) {
  declare(number, std::ranges::find(producers, Producer::pool) - producers.begin(), name);
  allocators_[number]->hooked_name = name;
}

std::optional<CustomAllocators::Misread> CustomAllocators::misread_pool(bool has_seen_all) const {
  constexpr uint64_t few = 8;
  for (const auto& [number, allocator] : allocators_) {
    if (allocator->hooked_name.empty()) continue;
    if (allocator->has_absurd_size || (has_seen_all && allocator->unknown_frees > few + allocator->frees / 2))
      return Misread{allocator->hooked_name, allocator->has_absurd_size};
  }
  return std::nullopt;
}

Event& CustomAllocators::add_event(Kind kind, const Report& report) {
  Event& event = events_.add(kind);
  describe(event, report.ids, report.thread, Call::annotated, report.stack_id);
  event.allocator_id = report.allocator.id;
  event.layer = ledger::Layer::logical_allocator;
  event.producer = report.allocator.producer;
  return event;
}

void CustomAllocators::add(const Record& record, Thread& thread, uint32_t node) {
  const auto annotation = record.fixed<protocol::Annotation>();
  const auto known = allocators_.find(annotation.allocator);
  if (known == allocators_.end()) return;
  if (annotation.action == Action::begin) {
    if (thread.requests.size() == max_open_requests) abandon_requests(thread);
    thread.requests.push_back({{}, annotation.allocator, node, record.stamp});
    return;
  }

  Thread::OpenRequest request{{}, annotation.allocator, node, record.stamp};
  const auto begun = std::find_if(thread.requests.rbegin(), thread.requests.rend(),
                                  [&](const auto& open) { return open.allocator == annotation.allocator; });
  if (begun != thread.requests.rend()) {
    abandon_requests(thread, thread.requests.rend() - begun);
    request = thread.requests.back();
    thread.requests.pop_back();
  }
  if (request.ids.id == 0) request.ids = operations_.begin(thread, node, false);

  const Report report{*known->second, thread, request.ids, stacks_.stack_id(node)};
  if (annotation.action == Action::allocated) {
    allocated(report, annotation, alignment_of(record.head), record.stamp);
  } else if (annotation.action == Action::freed) {
    freed(report, annotation.address, request.stamp);
  } else {
    reset(report, annotation.action == Action::destroyed);
  }
  if (annotation.action == Action::destroyed) allocators_.erase(known);
}

void CustomAllocators::abandon_requests(Thread& thread, size_t kept) {
  for (; thread.requests.size() > kept; thread.requests.pop_back()) {
    const Thread::OpenRequest& request = thread.requests.back();
    if (request.ids.id == 0) continue;
    Allocator destroyed;
    destroyed.id = ledger::first_annotated_allocator + request.allocator - 1;
    const auto known = allocators_.find(request.allocator);
    Allocator& allocator = known != allocators_.end() ? *known->second : destroyed;
    add_event(Kind::alloc, {allocator, thread, request.ids, stacks_.stack_id(request.node)}).succeeded = false;
  }
}

void CustomAllocators::allocated(const Report& report, const protocol::Annotation& annotation, uint32_t alignment,
                                 uint64_t stamp) {
  Event& event = add_event(Kind::alloc, report);
  event.address = event.old_address = annotation.address;
  const bool is_absurd = !report.allocator.hooked_name.empty() && annotation.size > largest_pool_block;
  report.allocator.has_absurd_size |= is_absurd && annotation.address != 0;
  event.len = is_absurd ? 0 : annotation.size;
  event.alignment = alignment;
  event.succeeded = annotation.address != 0;
  if (!event.succeeded) return;
  event.allocation_id = operations_.take_allocation_ids(1);
  const CustomBlock block{event.address, event.allocation_id, event.len, stamp, event.stack_id, event.scope_id};
  const auto [entry, added] = report.allocator.blocks.try_emplace(block.address, block);
  if (!added) report.allocator.displaced.emplace(block.address, std::exchange(entry->second, block));
}

// Of the blocks at this address, the newest that was there when the free began.
void CustomAllocators::freed(const Report& report, uint64_t address, uint64_t stamp) {
  Allocator& allocator = report.allocator;
  Event& event = add_event(Kind::free, report);
  ++allocator.frees;
  const auto current = allocator.blocks.find(address);
  if (current != allocator.blocks.end() && current->second.stamp < stamp) {
    current->second.describe(event);
    allocator.blocks.erase(current);
    return;
  }
  for (auto [first, older] = allocator.displaced.equal_range(address); older != first;) {
    if ((--older)->second.stamp >= stamp) continue;
    older->second.describe(event);
    allocator.displaced.erase(older);
    return;
  }
  event.address = event.old_address = address;
  event.tracked = false;
  ++allocator.unknown_frees;
}

void CustomAllocators::reset(const Report& report, bool destroyed) {
  Allocator& allocator = report.allocator;
  std::vector<CustomBlock> blocks;
  for (const auto& [address, block] : std::exchange(allocator.blocks, {})) blocks.push_back(block);
  for (const auto& [address, block] : std::exchange(allocator.displaced, {})) blocks.push_back(block);
  std::ranges::sort(blocks, std::greater<>(), &CustomBlock::id);
  for (const CustomBlock& block : blocks) {
    Event& event = add_event(Kind::release, report);
    block.describe(event);
    event.stack_id = block.stack_id;
  }
  Event& event = add_event(Kind::lifecycle, report);
  event.stack_id = 0;
  ledger::Detail& detail = events_.detail_of(event);
  detail.producer_id = allocator.id - ledger::first_annotated_allocator + 1;
  detail.generation = allocator.generation++;
  detail.lifecycle_disposition = destroyed ? ledger::Disposition::end : ledger::Disposition::invalidate;
  detail.lifecycle_reason = destroyed ? ledger::LifecycleReason::deinit : ledger::LifecycleReason::reset;
}

}  // namespace tinyprof::runner
