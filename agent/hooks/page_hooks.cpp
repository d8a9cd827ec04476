// mmap, munmap, mremap, brk, mprotect and madvise.
#include <sys/mman.h>

#include "agent/base/image.h"
#include "agent/base/seccomp.h"
#include "agent/hooks/system_calls.h"
#include "agent/providers/hook_table.h"
#include "agent/runtimes/python_stack.h"
#include "agent/transport/thread_writer.h"
#include "agent/unwind/executable_memory.h"
#include "shared/freestanding/saturating.h"

namespace tinyprof::agent {
namespace {

using arch::page_ceil;

// MADV_GUARD_INSTALL discards pages and makes them fault, as PROT_NONE does, but within their mapping.
bool installs_guard(long number, const Arguments& arguments) {
  constexpr int guard_install = 102;
  return number == SYS_madvise && static_cast<int>(arguments.values[2]) == guard_install;
}

long perform(long number, const Arguments& arguments) {
  const auto& [a, b, c, d, e, f] = arguments.values;
  return raw_syscall(number, a, b, c, d, e, f);
}

// A size too large to round is recorded as it was asked for.
uint64_t whole_pages(uint64_t size) { return page_ceil(size) < size ? size : page_ceil(size); }

// Whether the heap call that this thread is in made this call. It did not if a signal handler lies between the two,
// or if an exception or a longjmp has left it.
bool is_inside_heap_call(const Unwinder& stack) {
  if (self.enclosing.call == Call::unknown || self.enclosing.call == unrecorded_call) return false;
  for (uint32_t index = stack.depth(); index-- > 0;) {
    if ((stack.address(index) & protocol::signal_frame_bit) != 0) return false;
    if (process.agent.contains(stack.address(index))) return true;
  }
  return stack.end_flag() != 0;
}

Call call_of(long number) {
  switch (number) {
    case SYS_mmap: return Call::mmap;
    case SYS_mremap: return Call::mremap;
    case SYS_brk: return Call::brk;
    case SYS_mprotect: return Call::mprotect;
    case SYS_madvise: return Call::madvise;
    default: return Call::munmap;
  }
}

// Fills in the record. For brk, `old_break` is the break before the call.
void describe(long number, const Arguments& arguments, long result, uint64_t old_break, protocol::Page& page) {
  const auto& [first, second, third, fourth, fifth, sixth] = arguments.values;
  page.address = page.old_address = first;
  page.size = page.old_size = whole_pages(second);
  switch (number) {
    case SYS_mmap:
      page.address = page.old_address = failed(result) ? 0 : result;
      page.protection = static_cast<uint32_t>(third);
      page.page_flags = static_cast<uint32_t>(fourth);
      break;
    case SYS_mremap:
      if (!failed(result)) page.address = result;
      page.size = whole_pages(third);
      page.page_flags = static_cast<uint32_t>(fourth);
      break;
    case SYS_brk:
      // The collector tells growing from shrinking by the two addresses.
      page.old_address = first == 0 || failed(static_cast<long>(old_break)) ? result : old_break;
      page.address = first == 0 ? result : first;
      page.size = page.old_size = 0;
      break;
    case SYS_mprotect: page.protection = static_cast<uint32_t>(third); break;
    case SYS_madvise: page.page_flags = static_cast<uint32_t>(third); break;
    default: break;
  }
}

// The most that the call can take from RSS.
uint64_t bytes_released(long number, const Arguments& arguments) {
  const auto& [first, second, third, fourth, fifth, sixth] = arguments.values;
  constexpr long dontneed_locked = 24;
  switch (number) {
    case SYS_munmap: return second;
    case SYS_mremap: return excess(second, third);
    case SYS_mmap: return (fourth & MAP_FIXED) != 0 ? second : 0;
    case SYS_brk: return first == 0 ? 0 : excess(reinterpret_cast<uint64_t>(*real.current_break), first);
    case SYS_madvise:
      return third == MADV_DONTNEED || third == MADV_REMOVE || third == MADV_PAGEOUT || third == dontneed_locked ||
                     installs_guard(number, arguments)
                 ? second
                 : 0;
    default: return 0;
  }
}

// As perform(), and keeps the list of generated code up to date.
long perform_tracking_code(long number, const Arguments& arguments) {
  const auto& [address, size, protection, flags, fifth, sixth] = arguments.values;
  const auto pages_at = [bytes = whole_pages(size)](uint64_t start) { return Range{start, bytes}; };
  const bool takes_away =
      number == SYS_munmap || number == SYS_mremap || (number == SYS_mmap && (flags & MAP_FIXED) != 0) ||
      (number == SYS_mprotect && (protection & PROT_READ) == 0) || installs_guard(number, arguments);
  if (takes_away) remove_generated_code(pages_at(address));
  const long result = perform(number, arguments);
  constexpr long code = PROT_READ | PROT_EXEC;
  if (!failed(result) && (number == SYS_mmap || number == SYS_mprotect) && (protection & code) == code)
    add_generated_code(pages_at(number == SYS_mmap ? result : address));
  return result;
}

std::atomic<uint64_t> released_since_wait{0};

// Lets the collector take an RSS snapshot before pages are returned to the kernel, while a peak can still be explained.
// The collector sets how many bytes may go between two waits.
void await_before_release(ThreadWriter& writer, uint64_t bytes) {
  if (bytes == 0) return;
  const uint64_t allowance = image.first_ring->release_allowance.load(std::memory_order_relaxed);
  if ((released_since_wait += bytes) < (allowance != 0 ? allowance : protocol::first_release_allowance)) return;
  released_since_wait.store(0);
  writer.send(protocol::ReleasingMessage{.bytes = bytes});
  writer.await_collector();
}

}  // namespace

long page_operation(long number, const Arguments& arguments, const HookFrame* hook) {
  if (started_mode() == Mode::forward || self.in_library_call) return perform(number, arguments);
  // No handler runs between the call and its record, where it could fork, jump away or unmap the same pages.
  const SignalsBlocked blocked;
  const ScopedWriter writer;
  if (!writer) return perform(number, arguments);
  await_before_release(*writer, bytes_released(number, arguments));
  protocol::Head head{protocol::Type::page, call_of(number), 0, 0, 0, 0};
  update_python_stack(*writer, head, hook);
  const uint32_t keep = writer->capture(hook);

  // Another thread may get these addresses as soon as they are unmapped. The collector waits at this stamp.
  const MoveUnderWay move;
  protocol::Page page{};
  const bool unmaps = number == SYS_munmap || number == SYS_mremap;
  page.release_stamp = stamps.next();
  if (unmaps) writer->hold(page.release_stamp);
  const auto known_break = reinterpret_cast<uint64_t>(*real.current_break);
  const bool asks_break = number == SYS_brk && known_break == 0 && arguments.values[0] != 0;
  const uint64_t old_break = asks_break ? guarded_syscall<Syscall::get_break>() : known_break;
  const long result = perform_tracking_code(number, arguments);

  describe(number, arguments, result, old_break, page);
  if (failed(result) || (number == SYS_brk && page.address != static_cast<uint64_t>(result))) {
    head.flags |= protocol::call_failed;
  }
  if (is_inside_heap_call(writer->unwinder())) {
    head.flags |= protocol::child | ((self.enclosing.flags & protocol::has_children) == 0 ? protocol::first_child : 0);
    page.parent = self.enclosing;
    self.enclosing.flags |= protocol::has_children;
  }
  if (unmaps || number == SYS_mprotect || installs_guard(number, arguments))
    writer->unwinder().memory().forget({page.old_address, page.old_size});
  writer->write(head, number == SYS_munmap ? page.release_stamp : stamps.next(), page, keep);
  if (unmaps) writer->hold(0);
  return result;
}

// Each takes all six argument registers. The kernel ignores those that its call does not have.
#define TINYPROF_PAGE_HOOK(id, number)                                                       \
  extern "C" long hook_##id(long a, long b, long c, long d, long e, long f) {                \
    return libc_result(page_operation(number, {{a, b, c, d, e, f}}, TINYPROF_HOOK_FRAME())); \
  }
#define TINYPROF_OUTER_PAGE_HOOK(id, number)                                                 \
  extern "C" long hook_##id(long a, long b, long c, long d, long e, long f) {                \
    const bool forwards = started_mode() == Mode::forward || real.libc_replaced;             \
    auto* const real_call = next<long(long, long, long, long, long, long)>(Hook::id);        \
    if (forwards && real_call != nullptr) return real_call(a, b, c, d, e, f);                \
    return libc_result(page_operation(number, {{a, b, c, d, e, f}}, TINYPROF_HOOK_FRAME())); \
  }

TINYPROF_PAGE_HOOK(mmap, SYS_mmap)
TINYPROF_PAGE_HOOK(munmap, SYS_munmap)
TINYPROF_PAGE_HOOK(mremap, SYS_mremap)
TINYPROF_PAGE_HOOK(mprotect, SYS_mprotect)
TINYPROF_PAGE_HOOK(madvise, SYS_madvise)
TINYPROF_OUTER_PAGE_HOOK(outer_mmap, SYS_mmap)
TINYPROF_OUTER_PAGE_HOOK(outer_mmap64, SYS_mmap)
TINYPROF_OUTER_PAGE_HOOK(outer_munmap, SYS_munmap)
TINYPROF_OUTER_PAGE_HOOK(outer_mremap, SYS_mremap)
TINYPROF_OUTER_PAGE_HOOK(outer_mprotect, SYS_mprotect)
TINYPROF_OUTER_PAGE_HOOK(outer_madvise, SYS_madvise)
TINYPROF_PAGE_FALLBACK_HOOKS(TINYPROF_EXPORT)

extern "C" int hook_brk(long wanted) {
  const long result = page_operation(SYS_brk, {{wanted}}, TINYPROF_HOOK_FRAME());
  *real.current_break = reinterpret_cast<void*>(result);
  return static_cast<uint64_t>(result) < static_cast<uint64_t>(wanted) ? static_cast<int>(libc_result(-ENOMEM)) : 0;
}

}  // namespace tinyprof::agent
