// The half of model.h that makes ledgers.
#include <fmt/core.h>

#include <optional>

#include "shared/ledger/model/names.h"
#include "tests/analyzer/model.h"

namespace tinyprof::test {
namespace {

using ledger::Event;
using ledger::Kind;
using ledger::Layer;
using ledger::Producer;

class Program {
 public:
  std::vector<Event> run(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      step_ = step;
      act();
      // The arena's call that began in the step before ends only now: another thread came in between.
      if (unfinished_ && !std::exchange(just_begun_, false)) finish_arena_call();
    }
    if (unfinished_) finish_arena_call();
    for (size_t index = 0; index < events_.size(); ++index) events_[index].seq = index;
    return events_;
  }

 private:
  void act() {
    switch (step_.action % 12) {
      case 0:
      case 1: return heap_.push_back(call_malloc(0));
      case 2: return heap_.push_back(call_new(0));
      case 3:
      case 4: return heap_.empty() ? void() : give_back(take(heap_), 0);
      case 5: return call_realloc();
      case 6: return fail();
      case 7: return page_call(Kind::map, Call::mmap, 0);
      case 8: return page_call(Kind::unmap, Call::munmap, 0);
      case 9: return unfinished_ ? void() : begin_arena_call();
      case 10: return unfinished_ ? void() : reset_arena();
      default: scope_ = 1 - scope_;
    }
  }

  Event begin(Kind kind, uint64_t parent) {
    Event event{.operation_id = ++operations_, .parent_operation_id = parent, .len = step_.len, .kind = kind};
    event.stack_id = 1 + step_.choice % 4;
    event.thread = 1 + step_.choice / 4 % 2;
    event.scope_id = scope_;
    return event;
  }

  Event begin_logical(Kind kind, uint64_t parent, Producer producer) {
    Event event = begin(kind, parent);
    event.layer = Layer::logical_allocator;
    event.producer = producer;
    return event;
  }

  // Ids leap, so that blocks meet in the replay's table as they do in a long run.
  Event hand_out(Event event) {
    allocations_ += step_.target % 2 == 0 ? 1 : 4096;
    event.allocation_id = allocations_;
    event.address = event.old_address = 16 * allocations_;
    return events_.emplace_back(event);
  }

  Event take(std::vector<Event>& blocks) const {
    const auto place = blocks.begin() + static_cast<ptrdiff_t>(step_.target % blocks.size());
    const Event block = *place;
    blocks.erase(place);
    return block;
  }

  Event ending(Event event, const Event& block) {
    event.allocation_id = block.allocation_id;
    event.address = event.old_address = block.address;
    event.len = event.old_len = block.len;
    event.scope_id = block.scope_id;
    return event;
  }

  void page_call(Kind kind, Call call, uint64_t parent) {
    Event event = begin(kind, parent);
    event.layer = Layer::physical_page;
    event.producer = Producer::sys_memory;
    event.call = call;
    event.len = event.old_len = 4096UL * (1 + step_.len % 8);
    event.address = event.old_address = call == Call::brk ? (operations_ << 20) : 4096UL * (1 + step_.target % 16);
    events_.push_back(event);
  }

  Event call_malloc(uint64_t parent) {
    const Event event = begin(Kind::alloc, parent);
    if (step_.choice / 8 % 3 == 0) page_call(Kind::map, Call::brk, event.operation_id);
    return hand_out(event);
  }

  Event call_new(uint64_t parent) {
    const Event event = begin_logical(Kind::alloc, parent, Producer::process);
    const Event backing = call_malloc(event.operation_id);
    const Event block = hand_out(event);
    backing_.emplace(block.allocation_id, backing);
    return block;
  }

  void give_back(const Event& block, uint64_t parent) {
    if (block.layer == Layer::backing_boundary) return events_.push_back(ending(begin(Kind::free, parent), block));
    const Event event = begin_logical(Kind::free, parent, Producer::process);
    events_.push_back(ending(begin(Kind::free, event.operation_id), backing_.at(block.allocation_id)));
    events_.push_back(ending(event, block));
  }

  void call_realloc() {
    if (heap_.empty()) return;
    Event& block = heap_[step_.target % heap_.size()];
    if (block.layer != Layer::backing_boundary) return;
    Event event = ending(begin(Kind::remap, 0), block);
    block.len = event.len = step_.len + 1;
    block.address = event.address = block.address + 1;
    events_.push_back(event);
  }

  void fail() {
    Event event = begin(Kind::alloc, 0);
    event.succeeded = false;
    events_.push_back(event);
  }

  void begin_arena_call() {
    unfinished_ = begin_logical(Kind::alloc, 0, Producer::arena);
    just_begun_ = step_.target % 3 == 0;
    if (step_.target % 5 == 0) return;
    const uint64_t id = unfinished_->operation_id;
    const Event chunk = step_.target % 5 < 3 ? call_malloc(id) : call_new(id);
    if (step_.target % 2 == 0 && !chunks_.empty()) give_back(take(chunks_), id);
    chunks_.push_back(chunk);
  }

  void finish_arena_call() {
    if (const auto call = std::exchange(unfinished_, std::nullopt)) in_arena_.push_back(hand_out(*call));
  }

  void reset_arena() {
    Event reset = begin_logical(Kind::release, 0, Producer::arena);
    while (!chunks_.empty()) give_back(take(chunks_), reset.operation_id);
    for (; !in_arena_.empty(); in_arena_.pop_back()) events_.push_back(ending(reset, in_arena_.back()));
    reset.kind = Kind::lifecycle;
    reset.stack_id = 0;
    events_.push_back(reset);
  }

  Step step_;
  uint64_t operations_ = 0;
  uint64_t allocations_ = 0;
  uint32_t scope_ = 0;
  std::vector<Event> events_;
  std::vector<Event> heap_;
  std::vector<Event> chunks_;
  std::vector<Event> in_arena_;
  std::map<uint64_t, Event> backing_;
  std::optional<Event> unfinished_;
  bool just_begun_ = false;
};

}  // namespace

std::vector<Event> run_program(const std::vector<Step>& steps) { return Program().run(steps); }

Lines event_lines(const std::vector<Event>& events) {
  Lines lines;
  for (const Event& e : events) {
    lines.push_back(fmt::format(
        "{} layer={} producer={} call={} operation_id={} parent_operation_id={} allocation_id={} address={} "
        "old_address={} len={} old_len={} stack_id={} scope_id={} thread={} succeeded={}",
        name_of(e.kind), name_of(e.layer), name_of(e.producer), name_of(e.call), e.operation_id, e.parent_operation_id,
        e.allocation_id, e.address, e.old_address, e.len, e.old_len, e.stack_id, e.scope_id, e.thread, e.succeeded));
  }
  return lines;
}

}  // namespace tinyprof::test
