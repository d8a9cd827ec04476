#include "agent/hooks/pool_hooks.h"

#include <algorithm>
#include <utility>

#include "agent/base/readable.h"
#include "agent/hooks/annotations.h"
#include "agent/hooks/nested_calls.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {
namespace {

using protocol::Action;
using protocol::Effect;

// Nothing says how many arguments the function takes on the stack, so it gets a copy of more than any is likely to. A
// fiber's stack may end before that.
uint64_t forward(const HookedFunction& function, const uint64_t* registers, const HookFrame* hook) {
  constexpr uint64_t most_bytes = 256;
  const uint64_t stack = hook->caller().sp;
  const uint64_t page_end = arch::page_ceil(stack);
  const uint64_t bytes = stack + most_bytes <= page_end || is_readable(page_end) ? most_bytes : page_end - stack;
  return tinyprof_call_with_registers(function.next, registers, hook + 1, bytes / sizeof(uint64_t));
}

void report(uint32_t pool, Action action, uint64_t block, uint64_t size, const HookFrame* hook) {
  if (const ScopedWriter writer; writer) record_annotation(*writer, {block, size, pool, action}, 0, hook);
}

// What the function that allocates does with its own pool is part of that call, as when it fills its list by freeing.
bool is_pools_own_call(uint32_t pool, const HookFrame* hook) {
  if (self.serving_pool != pool) return false;
  if (process.agent.contains(hook->return_address) || is_below_another_hook()) return true;
  // An exception or a longjmp has left that call.
  self.serving_pool = 0;
  report(pool, Action::allocated, 0, 0, hook);
  return false;
}

}  // namespace

void serve_pool(const HookedFunction& function, const uint64_t* registers, const HookFrame* hook) {
  const protocol::EntryKind& kind = function.kind;
  const uint32_t pool = function.pool;
  if (started_mode() == Mode::forward || self.in_library_call || is_pools_own_call(pool, hook)) {
    forward(function, registers, hook);
  } else if (kind.effect == Effect::pool_allocates) {
    const uint64_t size = registers[kind.size];
    report(pool, Action::begin, 0, 0, hook);
    const uint32_t outer = std::exchange(self.serving_pool, pool);
    const uint64_t block = forward(function, registers, hook);
    self.serving_pool = outer;
    report(pool, Action::allocated, block, size, hook);
  } else {
    // Before the call, after which another thread may be given the block.
    for (uint64_t block = registers[kind.block]; block != 0;) {
      report(pool, Action::freed, block, 0, hook);
      if (kind.effect != Effect::pool_frees_list) break;
      block = *reinterpret_cast<const uint64_t*>(block + registers[kind.block + 1]);
    }
    forward(function, registers, hook);
  }
}

}  // namespace tinyprof::agent
