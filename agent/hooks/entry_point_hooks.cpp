// The one hook for all the functions of protocol/entry_points.h.
#include <algorithm>
#include <cstring>
#include <utility>

#include "agent/arch/arch.h"
#include "agent/hooks/heap_call.h"
#include "agent/hooks/pool_hooks.h"
#include "agent/providers/allocator_libraries.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {
namespace {

using protocol::Effect;
using protocol::EntryKind;

void* as_block(uint64_t word) { return reinterpret_cast<void*>(word); }
uint64_t as_word(void* block) { return reinterpret_cast<uint64_t>(block); }
// A function that returns an int leaves the upper half of the register undefined.
bool is_success(uint64_t result) { return static_cast<int>(result) == 0; }

struct EntryCall {
  const EntryKind& kind;
  uint64_t function;
  const uint64_t* arguments;
  const HookFrame* hook;
  const uint64_t* saved_registers;  // Or null.

  [[gnu::always_inline]] uint64_t forward() const {  // NOLINT(modernize-use-nodiscard)
    if (saved_registers != nullptr) return tinyprof_call_with_registers(function, saved_registers, nullptr, 0);
    using Word = uint64_t;
    return reinterpret_cast<Word (*)(Word, Word, Word, Word, Word, Word)>(function)(
        arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
  }
  [[nodiscard]] void* block() const { return as_block(arguments[kind.block]); }
  // Where the functions that return an error number keep the block.
  [[nodiscard]] void** place() const { return reinterpret_cast<void**>(arguments[0]); }
  [[nodiscard]] size_t size() const {
    const size_t size = arguments[kind.size];
    if (kind.call == Call::pvalloc) return size_in_whole_pages(size);
    return kind.count == EntryKind::absent ? size : size_of_array(arguments[kind.count], size);
  }
  [[nodiscard]] size_t alignment() const {
    if (kind.call == Call::valloc || kind.call == Call::pvalloc) return arch::page_size;
    return kind.alignment == EntryKind::absent ? 0 : arguments[kind.alignment];
  }
};

[[gnu::noinline]] uint64_t allocate_into(const EntryCall& call) {
  uint64_t result = 0;
  const auto real_call = [&] { return is_success(result = call.forward()) ? *call.place() : nullptr; };
  allocate(call.kind.call, 0, call.size(), call.alignment(), real_call, false, call.hook);
  return result;
}

// jemalloc has four sizes for each doubling. The low bits of its flags are the logarithm of the alignment.
uint64_t jemalloc_size_class(uint64_t size, uint64_t flags) {
  const uint64_t step = std::max({uint64_t{16}, std::bit_floor(size - 1) / 4, uint64_t{1} << (flags & 63)});
  return (size + step - 1) & ~(step - 1);
}

// xallocx(block, size, extra, flags) tries for any size from `size` to `size + extra`, and gives the size class that
// the block then has, whether or not it succeeded.
bool has_resized(const EntryCall& call, uint64_t size_class, size_t& size) {
  const uint64_t most = size + std::min(call.arguments[2], (SIZE_MAX >> 1) - std::min(size, SIZE_MAX >> 1));
  if (size_class < size || size_class > jemalloc_size_class(most, call.arguments[3])) return false;
  size = std::min(size_class, most);
  return true;
}

[[gnu::noinline]] uint64_t reallocate_any(const EntryCall& call) {
  const Effect effect = call.kind.effect;
  const bool indirect = effect == Effect::reallocates_into;
  if (indirect && call.place() == nullptr) return call.forward();
  void* const old_block = indirect ? *call.place() : call.block();
  size_t size = call.size();
  const bool in_place = effect == Effect::expands || effect == Effect::resizes;
  if (in_place && old_block == nullptr) return call.forward();
  uint64_t result = 0;
  const auto real_call = [&]() -> void* {
    result = call.forward();
    if (indirect) return is_success(result) ? *call.place() : nullptr;
    if (effect == Effect::resizes) return has_resized(call, result, size) ? old_block : nullptr;
    return as_block(result);
  };
  const auto is_kept = [&] {
    return in_place || (indirect ? !is_success(result) : effect == Effect::reallocates && size != 0);
  };
  reallocate(call.kind.call, old_block, size, real_call, is_kept, call.hook);
  return result;
}

// The size is known only afterwards. No string is no failure to allocate: there may have been nothing to copy.
[[gnu::noinline]] uint64_t copy_string(const EntryCall& call) {
  const bool into_callers_buffer = call.kind.effect == Effect::resolves_path && call.block() != nullptr;
  if (into_callers_buffer || is_only_forwarded(call.hook)) return call.forward();
  protocol::Head head{protocol::Type::allocate, call.kind.call, 0, 0, 0, 0};
  const bool outer = std::exchange(self.libc_serves_allocator, true);
  const uint64_t result = as_parent<Path::any>(head, 0, [&] { return call.forward(); });
  self.libc_serves_allocator = outer;
  void* block = as_block(result);
  if (call.kind.effect == Effect::copies_string_into) block = is_success(result) ? *call.place() : nullptr;
  if (block != nullptr || (head.flags & protocol::has_children) != 0)
    finish_allocate(head, block, block == nullptr ? 0 : strlen(static_cast<char*>(block)) + 1, call.hook);
  return result;
}

bool destroys_heap(const EntryCall& call) {
  if (call.kind.effect != Effect::controls) return call.kind.effect == Effect::destroys_heap;
  const auto* name = reinterpret_cast<const char*>(call.arguments[0]);
  return name != nullptr && starts_with(name, "arena.") && (ends_with(name, ".reset") || ends_with(name, ".destroy"));
}

[[gnu::noinline]] uint64_t run_internal_call(const EntryCall& call) {
  if (is_only_forwarded(call.hook)) return call.forward();
  if (destroys_heap(call)) send_blind_spot(protocol::BlindSpot::heap_destroyed);
  protocol::Head head{{}, unrecorded_call, 0, 0, 0, 0};
  return as_parent<Path::any>(head, 0, [&] { return call.forward(); });
}

[[gnu::always_inline]] inline uint64_t serve(const EntryCall& call) {
  const uint64_t* const arguments = call.arguments;
  const HookFrame* const hook = call.hook;
  const auto real_call = [call] { return as_block(call.forward()); };
  switch (call.kind.effect) {
    case Effect::allocates: {
      const bool may_be_record = call.kind.call == Call::calloc && may_be_library_record(arguments[0], arguments[1]);
      return as_word(allocate(call.kind.call, 0, call.size(), call.alignment(), real_call, may_be_record, hook));
    }
    case Effect::frees: deallocate(call.kind.call, 0, call.block(), [call] { call.forward(); }, hook); return 0;
    case Effect::allocates_into: return allocate_into(call);
    case Effect::reallocates:
    case Effect::reallocates_or_frees:
    case Effect::reallocates_into:
    case Effect::expands:
    case Effect::resizes: return reallocate_any(call);
    case Effect::copies_string:
    case Effect::copies_string_into:
    case Effect::resolves_path: return copy_string(call);
    default: return run_internal_call(call);
  }
}

}  // namespace

uint64_t tinyprof_serve_entry_point(unsigned number, const uint64_t* arguments, const HookFrame* hook) {
  const HookedFunction& function = hooked_functions[number];
  return serve({function.kind, function.next, arguments, hook, nullptr});
}

void tinyprof_serve_saving_registers(unsigned number, const uint64_t* registers, const HookFrame* hook) {
  const HookedFunction& function = hooked_functions[number];
  if (function.pool != 0) return serve_pool(function, registers, hook);
  // The call overwrites some of the registers with its results.
  uint64_t arguments[6];
  std::copy_n(registers, std::size(arguments), arguments);
  serve({function.kind, function.next, arguments, hook, registers});
}

// Otherwise each later call of a built-in allocator would have to prove that it is no part of this one.
_Unwind_Reason_Code tinyprof_unwind_entry_point(int /*version*/, _Unwind_Action actions) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) self.enclosing.call = Call::unknown;
  return _URC_CONTINUE_UNWIND;
}

}  // namespace tinyprof::agent
