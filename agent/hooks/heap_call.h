// What every heap hook does around the real call. These are inlined into the hooks, whose frame starts the stack.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "agent/hooks/table.h"
#include "agent/modules.h"
#include "agent/process.h"
#include "agent/sampler.h"
#include "agent/x86_64/frame.h"
#include "agent/x86_64/stamp.h"

namespace tinyprof::agent {

// Each takes the stack and writes one record.
void record_allocate(channel::Head head, uint64_t address, uint64_t size, const HookFrame* hook);
void record_free(channel::Head head, uint64_t address, uint64_t stamp, const HookFrame* hook);
void record_reallocate(channel::Head head, const channel::Reallocate& record, const HookFrame* hook);

// Whether a call that is made during another belongs to the way the allocator serves that one.
bool is_allocators_own(const HookFrame* hook);

// The mode for this call.
[[gnu::always_inline]] inline Mode mode_for(const HookFrame* hook) {
  const Mode mode = started_mode();
  if ((self.enclosing.call != Call::unknown || self.in_own_call) && is_allocators_own(hook)) [[unlikely]] {
    return Mode::forward;
  }
  return mode;
}

// Runs the real call so that page operations inside it become its children. Adds has_children to the flags if any did.
template <class Real>
[[gnu::always_inline]] inline auto as_parent(channel::Head& head, uint64_t size, Real real_call) {
  const channel::Enclosing outer = self.enclosing;
  self.enclosing =
      std::bit_cast<channel::Enclosing>(static_cast<uint64_t>(head.call) | uint64_t{head.flags} << 8 | size << 16);
  const auto result = real_call();
  head.flags = self.enclosing.flags;
  self.enclosing = outer;
  return result;
}

constexpr uint8_t alignment_log2(size_t alignment) { return alignment == 0 ? 0 : std::countr_zero(alignment); }

// The compiler may not make the recording a tail call: it reads the hook's frame.
[[gnu::always_inline]] inline void keep_frame() { asm volatile(""); }

[[gnu::always_inline]] inline void finish_allocate(channel::Head head, void* block, size_t size, Mode mode,
                                                   const HookFrame* hook) {
  const auto address = reinterpret_cast<uint64_t>(block);
  if (mode == Mode::sampled) {
    if (block != nullptr && is_sampled(size)) [[unlikely]] {
      sampled_blocks.add(address);
    } else if ((head.flags & channel::has_children) == 0) [[likely]] {
      return;
    } else {
      head.flags |= channel::unsampled;
    }
  }
  record_allocate(head, address, size, hook);
  keep_frame();
}

// `may_be_record` is for loader_allocated.
template <class Real>
[[gnu::always_inline]] inline void* allocate(Call call, uint8_t flags, size_t size, size_t alignment, Real real_call,
                                             bool may_be_record = false) {
  const HookFrame* hook = TINYPROF_HOOK_FRAME();
  const Mode mode = mode_for(hook);
  if (mode == Mode::forward) return real_call();
  channel::Head head{channel::Type::allocate, call, flags, alignment_log2(alignment), 0, 0};
  void* block = as_parent(head, size, real_call);
  finish_allocate(head, block, size, mode, hook);
  if (process.loader.contains(hook->return_address)) [[unlikely]]
    loader_allocated(block, may_be_record);
  return block;
}

template <class Real>
[[gnu::always_inline]] inline void deallocate(Call call, uint8_t flags, void* block, Real real_call) {
  const HookFrame* hook = TINYPROF_HOOK_FRAME();
  const Mode mode = mode_for(hook);
  if (mode == Mode::forward || block == nullptr) return real_call();
  if (process.loader.contains(hook->return_address)) [[unlikely]]
    loader_freeing(block);
  const auto address = reinterpret_cast<uint64_t>(block);
  const bool recorded = mode == Mode::exact || sampled_blocks.take(address);
  const uint64_t stamp = recorded ? stamps.next() : 0;
  channel::Head head{channel::Type::free, call, flags, 0, 0, 0};
  as_parent(head, 0, [&] { return real_call(), 0; });
  if (!recorded) {
    if ((head.flags & channel::has_children) == 0) [[likely]]
      return;
    head.flags |= channel::unsampled;
  }
  record_free(head, address, stamp, hook);
  keep_frame();
}

template <class Real>
[[gnu::always_inline]] inline void* reallocate(Call call, void* old_block, size_t size, Real real_call) {
  if (old_block == nullptr) return allocate(call, 0, size, 0, real_call);
  const HookFrame* hook = TINYPROF_HOOK_FRAME();
  const Mode mode = mode_for(hook);
  if (mode == Mode::forward) return real_call();
  const auto old_address = reinterpret_cast<uint64_t>(old_block);
  const bool old_recorded = mode == Mode::exact || sampled_blocks.take(old_address);
  const uint64_t stamp = old_recorded ? stamps.next() : 0;
  channel::Head head{channel::Type::reallocate, call, 0, 0, 0, 0};
  void* block = as_parent(head, size, real_call);
  const bool refused = block == nullptr && size != 0;
  if (mode == Mode::exact) {
    if (refused) head.flags |= channel::call_failed;
    record_reallocate(head, {reinterpret_cast<uint64_t>(block), size, old_address, stamp}, hook);
    keep_frame();
    return block;
  }
  // The old and the new block are sampled apart, so that each has the weight of its own size.
  if (old_recorded && refused) sampled_blocks.add(old_address);
  if (old_recorded && !refused) record_free({channel::Type::free, call, 0, 0, 0, 0}, old_address, stamp, hook);
  head.type = channel::Type::allocate;
  finish_allocate(head, block, size, mode, hook);
  return block;
}

}  // namespace tinyprof::agent
