// The half of model.h that counts. It looks at the whole list again for each question, and shares no code with the
// replay.
#include "tests/analyzer/model.h"

#include <algorithm>

namespace tinyprof::test {
namespace {

using ledger::Event;
using ledger::Kind;
using ledger::Layer;
using Events = std::vector<Event>;

bool within(const Event& event, const ModelWindow& window) {
  return event.seq >= window.first && event.seq <= window.last && (!window.scoped || event.scope_id == 1);
}

// The event itself, then its parent, and so on. Of a group of events, the first stands for the operation.
Events lineage(const Events& events, const Event& event) {
  Events line{event};
  while (line.back().parent_operation_id != 0) {
    line.push_back(*std::ranges::find(events, line.back().parent_operation_id, &Event::operation_id));
  }
  return line;
}

bool is_heap_call(const Event& event) {
  return event.layer != Layer::physical_page && event.producer != ledger::Producer::arena;
}

// The outermost heap call that this event is, or is in.
const Event* heap_call_of(const Events& events, const Event& event) {
  const Event* outermost = nullptr;
  for (const Event& link : lineage(events, event)) {
    if (is_heap_call(link)) outermost = &events[link.seq];
  }
  return outermost;
}

bool sizes_a_block(const Event& event) {
  return event.succeeded && (event.kind == Kind::alloc || event.kind == Kind::remap);
}

// The next event that concerns the same block, or the end of the list.
size_t next_use(const Events& events, const Event& call) {
  size_t next = call.seq + 1;
  while (next < events.size() && events[next].allocation_id != call.allocation_id) ++next;
  return next;
}

// A block had this size from the event at `from` until just before the one at `to`.
struct Span {
  size_t from;
  size_t to;
  uint64_t len;
};

uint64_t live_after(const std::vector<Span>& spans, size_t index) {
  uint64_t bytes = 0;
  for (const Span& span : spans) bytes += span.from <= index && index < span.to ? span.len : 0;
  return bytes;
}

size_t first_peak(const std::vector<Span>& spans, size_t events) {
  size_t peak = 0;
  for (size_t index = 0; index < events; ++index) {
    if (live_after(spans, index) > live_after(spans, peak)) peak = index;
  }
  return peak;
}

void count_pages(const Events& events, const ModelWindow& window, uint32_t stack, Figures& costs) {
  std::map<uint64_t, bool> charged;  // For each page.
  for (const Event& event : events) {
    if (event.layer != Layer::physical_page) continue;
    if (const Event* call = heap_call_of(events, event)) {
      if (call->stack_id == stack && within(*call, window)) costs["growth"] += event.len;
      continue;
    }
    const bool mine = event.kind == Kind::map && event.stack_id == stack && within(event, window);
    costs["mappings"] += mine ? 1 : 0;
    for (uint64_t page = event.address; page < event.address + event.len; page += 4096) charged[page] = mine;
  }
  for (const auto& [page, mine] : charged) costs["mapped"] += mine ? 4096 : 0;
}

}  // namespace

Figures model_costs(const Events& events, const ModelWindow& window, uint32_t stack) {
  Events calls;
  std::ranges::copy_if(events, std::back_inserter(calls), [&](const Event& event) {
    return sizes_a_block(event) && heap_call_of(events, event) == &event;
  });
  Figures costs;
  std::vector<Span> all;
  std::vector<Span> mine;
  for (const Event& call : calls) {
    if (!within(call, window)) continue;
    const size_t end = next_use(events, call);
    all.push_back({call.seq, end, call.len});
    if (call.stack_id != stack) continue;
    mine.push_back(all.back());
    costs["calls"] += 1;
    costs["bytes"] += call.len;
    const bool made_another = std::ranges::any_of(calls, [&](const Event& other) {
      return other.thread == call.thread && other.seq > call.seq && other.seq < end;
    });
    if (end < events.size() && events[end].kind == Kind::free && !made_another) costs["temporary"] += 1;
  }
  costs["peak"] = live_after(mine, first_peak(all, events.size()));
  costs["leaked"] = live_after(mine, events.size() - 1);
  count_pages(events, window, stack, costs);
  return costs;
}

Figures model_roots(const Events& events, const ModelWindow& window) {
  const std::map<Layer, std::string> layers{
      {Layer::logical_allocator, "logical"}, {Layer::backing_boundary, "backing"}, {Layer::physical_page, "physical"}};
  Figures totals{{"roots", 0}, {"causal_operations", 0}, {"max_depth", 0}, {"live_allocations", 0}};
  std::vector<Span> spans;
  for (const Event& event : events) {
    const Events line = lineage(events, event);
    if (event.kind == Kind::lifecycle || line.back().kind == Kind::lifecycle || !within(line.back(), window)) continue;
    const bool ends = event.kind == Kind::free || event.kind == Kind::release || event.kind == Kind::unmap;
    const uint64_t bytes = ends ? event.old_len : event.len;
    totals["causal_operations"] += 1;
    totals[layers.at(event.layer) + "_operations"] += 1;
    if (event.layer != Layer::logical_allocator) totals[layers.at(event.layer) + "_requested_bytes"] += bytes;
    totals["max_depth"] = std::max<uint64_t>(totals["max_depth"], line.size() - 1);
    if (line.size() > 1) continue;

    totals["roots"] += 1;
    totals[event.succeeded ? "successful" : "failed"] += 1;
    totals["root_requested_bytes"] += bytes;
    if (event.kind != Kind::alloc || !event.succeeded || event.len == 0) continue;
    size_t use = event.seq;
    for (; use < events.size() && sizes_a_block(events[use]); use = spans.back().to) {
      spans.push_back({use, next_use(events, events[use]), events[use].len});
    }
    totals["live_allocations"] += use == events.size() ? 1 : 0;
  }
  totals["live_bytes"] = live_after(spans, events.size() - 1);
  totals["high_water_live_bytes"] = live_after(spans, first_peak(spans, events.size()));
  return totals;
}

}  // namespace tinyprof::test
