#include "agent/hooks/nested_calls.h"

#include <algorithm>

#include "agent/providers/allocator_libraries.h"
#include "agent/providers/hook_table.h"
#include "agent/transport/detour_sets.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {
namespace {

// What lies on the stack between the innermost hook and the next.
enum class Between : uint8_t { direct_calls, callback, no_hook };

// Where the stack cannot be walked, the usual case is assumed.
[[gnu::noinline]] Between walk_to_next_hook() {
  constexpr unsigned deepest_allocator = 64;
  const ScopedWriter writer;
  if (!writer) return Between::direct_calls;
  using Step = Unwinder::GeneralStep;
  const DwarfUnwinder& walk = writer->unwinder().begin_general_walk();
  if (!writer->unwinder().step_out_of_agent()) return Between::direct_calls;
  Between between = Between::direct_calls;
  for (unsigned depth = 0; depth < deepest_allocator && !walk.interrupted(); ++depth) {
    if (process.agent.contains(walk.pc())) return between;
    const auto* return_address = reinterpret_cast<const uint8_t*>(walk.pc());
    const Step step = writer->unwinder().step_by_dwarf();
    if (step != Step::made) return step == Step::outermost ? Between::no_hook : between;
    if (!follows_direct_call(return_address)) between = Between::callback;
  }
  return Between::no_hook;
}

// The return addresses of nested calls that have proved to be an allocator's own.
constexpr unsigned own_call_bits = 8;
std::atomic<uint64_t> own_calls[1 << own_call_bits];

// A module with a built-in allocator has the program's code too, so the caller's module proves nothing. Code in another
// module serves the allocator only if it is handed the outer call's work.
bool serves_built_in_allocator(uint64_t caller, uint64_t size) {
  if (detour_sets().empty()) return false;
  std::atomic<uint64_t>& known = own_calls[caller * 0x9e3779b97f4a7c15 >> (64 - own_call_bits)];
  if (known.load(std::memory_order_relaxed) == caller) return true;
  const auto is_heap = [](const DetourSet& set) { return set.module != nullptr && set.message.pool == 0; };
  const auto has_caller = [&](const DetourSet& set) { return is_heap(set) && set.extent.contains(caller); };
  const Call outer = self.enclosing.call;
  const bool takes_over = is_freeing(outer) ? size == 0 : size != 0 && size >= self.enclosing.size;
  const bool is_systems = real.libc_code.contains(caller) || process.loader.contains(caller);
  if (std::ranges::none_of(detour_sets(), has_caller) &&
      (!takes_over || is_systems || std::ranges::none_of(detour_sets(), is_heap))) {
    return false;
  }
  const Between between = walk_to_next_hook();
  const bool may_call_new_handler = outer == Call::operator_new || outer == Call::operator_new_array;
  if (between == Between::no_hook || (between == Between::callback && may_call_new_handler && !takes_over))
    return false;
  known.store(caller, std::memory_order_relaxed);
  return true;
}

}  // namespace

// A nested call from the allocator's own code is part of the outer call. A nested call from anywhere else, such as a
// signal handler or a new_handler, is the program's. So is one from CPython's allocator, whose hooks then record
// nothing.
bool is_only_forwarded(const HookFrame* hook, uint64_t size) {
  if (started_mode() == Mode::forward || self.in_library_call) return true;
  if (self.enclosing.call == Call::unknown || is_pymalloc(self.enclosing.call)) return false;
  const uint64_t caller = hook->return_address;
  if (process.agent.contains(caller)) return true;
  for (const Range& allocator : real.allocators) {
    if (allocator.contains(caller)) return true;
  }
  return is_allocator_library(caller) || (self.libc_serves_allocator && real.libc_code.contains(caller)) ||
         serves_built_in_allocator(caller, size);
}

bool is_below_another_hook() { return walk_to_next_hook() != Between::no_hook; }

}  // namespace tinyprof::agent
