#include "runner/events/page_events.h"

#include <sys/mman.h>

#include <algorithm>

namespace tinyprof::runner {
namespace {

using ledger::Kind;

// Calls that a longjmp or an exception left stay open. Real ones nest only through signal handlers.
constexpr size_t max_open_calls = 1024;

bool discards(uint32_t advice) {
  constexpr uint32_t dont_need_locked = 24;
  return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE || advice == dont_need_locked;
}

Kind kind_of(Call call, const protocol::Page& page) {
  switch (call) {
    case Call::mmap: return Kind::map;
    case Call::munmap: return Kind::unmap;
    case Call::mremap: return Kind::remap;
    case Call::mprotect: return Kind::protect;
    case Call::madvise: return discards(page.page_flags) ? Kind::discard : Kind::advise;
    default:
      if (page.address == page.old_address) return Kind::advise;  // A brk that only asks where the break is.
      return page.address > page.old_address ? Kind::map : Kind::unmap;
  }
}

OperationIds begin_page_operation(const Record& record, protocol::EnclosingCall parent, Thread& thread,
                                  const StackPath& path, OperationCounter& operations) {
  if ((record.head.flags & protocol::child) == 0) return operations.begin(thread, path.leaf(), false);
  const bool first = (record.head.flags & protocol::first_child) != 0 && thread.calls.size() < max_open_calls;
  if (first || thread.calls.empty()) {
    if (parent.call >= Call::mmap && !is_pymalloc(parent.call)) parent.call = Call::unknown;
    const OperationIds ids = operations.begin(thread, path.leaf(), (parent.flags & protocol::wraps) != 0);
    thread.calls.push_back({ids, parent, path.hook_caller()});
  }
  return operations.begin_under(thread.calls.back().ids.innermost(), false);
}

}  // namespace

const ledger::Event& add_page_event(const Record& record, Thread& thread, const StackPath& path, uint32_t stack_id,
                                    OperationCounter& operations, EventStream& events) {
  const auto page = record.fixed<protocol::Page>();
  ledger::Event& event = events.add(kind_of(record.head.call, page));
  describe(event, begin_page_operation(record, page.parent, thread, path, operations), thread, record.head.call,
           stack_id);
  event.allocator_id = ledger::page_allocator;
  event.layer = ledger::Layer::physical_page;
  event.producer = ledger::Producer::sys_memory;
  event.alignment = arch::page_size;
  event.succeeded = (record.head.flags & protocol::call_failed) == 0;
  if (record.head.call == Call::brk) {
    event.address = event.old_address = std::min(page.address, page.old_address);
    event.len = event.old_len = std::max(page.address, page.old_address) - event.address;
  } else {
    event.address = page.address;
    event.old_address = page.old_address;
    event.len = page.size;
    event.old_len = page.old_size;
  }
  if (page.protection != 0 || page.page_flags != 0) {
    ledger::Detail& detail = events.detail_of(event);
    detail.protection = page.protection;
    detail.page_flags = page.page_flags;
  }
  return event;
}

}  // namespace tinyprof::runner
