// What every heap hook does around the real call. These are inlined into the hooks, whose frame starts the stack.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "agent/arch/arch.h"
#include "agent/base/process.h"
#include "agent/hooks/loader_events.h"
#include "agent/hooks/nested_calls.h"
#include "agent/providers/hook_table.h"
#include "agent/transport/sampler.h"

namespace tinyprof::agent {

// Each takes the stack and writes one record. The first decides whether a block is sampled, and gives it back.
void* record_allocate(protocol::Head head, void* block, uint64_t size, const HookFrame* hook);
void record_free(protocol::Head head, uint64_t address, uint64_t stamp, const HookFrame* hook);
void record_reallocate(protocol::Head head, const protocol::Reallocate& record, const HookFrame* hook);

// For a call that may lie inside one of CPython's allocator. Either block may be null.
inline void note_passed_to_malloc(void* freed, void* allocated) {
  if (!is_pymalloc(self.enclosing.call)) return;
  PassedToMalloc& passed = self.passed_to_malloc;
  if (PassedToMalloc::is_inside(passed.freeing, reinterpret_cast<uint64_t>(freed))) passed.freeing = 0;
  if (passed.allocated == 0) passed.allocated = reinterpret_cast<uint64_t>(allocated);
}

// Nearly every call is ordinary: it is to be recorded, lies inside no other, and is not the loader's. The code for the
// other calls is out of line, so that a hook has few registers to save.
enum class Path : bool { ordinary, any };

[[gnu::always_inline]] inline bool is_ordinary(const HookFrame* hook) {
  return process.mode.load(std::memory_order_acquire) == Mode::record && self.enclosing.call == Call::unknown &&
         !self.in_library_call && !process.loader.contains(hook->return_address);
}

// Keeps the compiler from making the preceding call a tail call. The callee unwinds from the hook's frame.
[[gnu::always_inline]] inline void keep_frame() { asm volatile(""); }

template <class Work>
[[gnu::noinline]] void* out_of_line(Work work) {
  return work();
}

// Runs the real call so that page operations inside it become its children. Adds has_children to the flags if any did.
template <Path path, class Real>
[[gnu::always_inline]] inline auto as_parent(protocol::Head& head, uint64_t size, Real real_call) {
  const protocol::EnclosingCall outer = path == Path::ordinary ? protocol::EnclosingCall{} : self.enclosing;
  self.enclosing =
      std::bit_cast<protocol::EnclosingCall>(static_cast<uint64_t>(head.call) | uint64_t{head.flags} << 8 | size << 16);
  const auto result = real_call();
  head.flags = self.enclosing.flags;
  self.enclosing = outer;
  return result;
}

// A size that overflows is refused by the real call. It is recorded as the largest.
inline size_t size_of_array(size_t count, size_t size) {
  return __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size;
}
inline size_t size_in_whole_pages(size_t size) {
  return arch::page_ceil(size) < size ? SIZE_MAX : arch::page_ceil(size);
}

constexpr uint8_t alignment_log2(size_t alignment) {
  return static_cast<uint8_t>(alignment == 0 ? 0 : std::countr_zero(alignment));
}

[[gnu::always_inline]] inline void* finish_allocate(protocol::Head head, void* block, size_t size,
                                                    const HookFrame* hook) {
  const bool childless = (head.flags & protocol::has_children) == 0;
  if (process.sampling && childless && block != nullptr && falls_short_of_sample(size)) return block;
  return record_allocate(head, block, size, hook);
}

// `may_be_record` is for loader_allocated.
template <class Real>
[[gnu::always_inline]] inline void* allocate(Call call, uint8_t flags, size_t size, size_t alignment, Real real_call,
                                             bool may_be_record = false,
                                             const HookFrame* hook = TINYPROF_HOOK_FRAME()) {
  protocol::Head head{protocol::Type::allocate, call, flags, alignment_log2(alignment), 0, 0};
  void* block = nullptr;
  if (is_ordinary(hook)) [[likely]] {
    block = as_parent<Path::ordinary>(head, size, real_call);
    block = finish_allocate(head, block, size, hook);
  } else if (is_only_forwarded(hook, size)) {
    return real_call();
  } else {
    block = out_of_line([=]() mutable {
      void* given = as_parent<Path::any>(head, size, real_call);
      record_allocate(head, given, size, hook);
      note_passed_to_malloc(nullptr, given);
      if (process.loader.contains(hook->return_address)) loader_allocated(given, may_be_record);
      return given;
    });
  }
  keep_frame();
  return block;
}

template <Path path, class Real>
[[gnu::always_inline]] inline void free_recorded(protocol::Head head, uint64_t address, const HookFrame* hook,
                                                 Real real_call) {
  const uint64_t stamp = stamps.next();
  as_parent<path>(head, 0, [&] { return real_call(), 0; });
  record_free(head, address, stamp, hook);
}

template <Path path, class Real>
[[gnu::always_inline]] inline void free_unsampled(protocol::Head head, uint64_t address, const HookFrame* hook,
                                                  Real real_call) {
  as_parent<path>(head, 0, [&] { return real_call(), 0; });
  if ((head.flags & protocol::has_children) == 0) [[likely]]
    return;
  head.flags |= protocol::unsampled;
  record_free(head, address, 0, hook);
}

template <class Real>
[[gnu::always_inline]] inline void deallocate(Call call, uint8_t flags, void* block, Real real_call,
                                              const HookFrame* hook = TINYPROF_HOOK_FRAME()) {
  const protocol::Head head{protocol::Type::free, call, flags, 0, 0, 0};
  const auto address = reinterpret_cast<uint64_t>(block);
  if (block == nullptr) return real_call();
  if (is_ordinary(hook) && !(process.sampling && sampled_blocks.may_have(address))) [[likely]] {
    if (process.sampling) {
      free_unsampled<Path::ordinary>(head, address, hook, real_call);
    } else {
      free_recorded<Path::ordinary>(head, address, hook, real_call);
    }
  } else if (is_only_forwarded(hook)) {
    return real_call();
  } else {
    out_of_line([=] {
      if (process.loader.contains(hook->return_address)) loader_freeing(block);
      note_passed_to_malloc(block, nullptr);
      if (process.sampling && !sampled_blocks.take(address)) {
        free_unsampled<Path::any>(head, address, hook, real_call);
      } else {
        free_recorded<Path::any>(head, address, hook, real_call);
      }
      return nullptr;
    });
  }
  keep_frame();
}

// In a sampled run, nearly every call is ordinary and not sampled. The commonest hooks deal with those alone, and so
// have next to no registers to save. They end in a tail call of the whole hook for the rest.
[[gnu::always_inline]] inline bool may_be_unsampled() {
  return process.sampling && process.mode.load(std::memory_order_acquire) == Mode::record &&
         self.enclosing.call == Call::unknown &&
         !process.loader.contains(reinterpret_cast<uint64_t>(__builtin_return_address(0)));
}
// This one counts the bytes if it gives true.
[[gnu::always_inline]] inline bool allocates_unsampled(size_t size) {
  return may_be_unsampled() && falls_short_of_sample(size);
}
[[gnu::always_inline]] inline bool frees_unsampled(void* block) {
  return may_be_unsampled() && block != nullptr && !sampled_blocks.may_have(reinterpret_cast<uint64_t>(block));
}

template <class Real>
[[gnu::always_inline]] inline void* allocate_unsampled(Call call, uint8_t flags, size_t size, Real real_call) {
  protocol::Head head{protocol::Type::allocate, call, flags, 0, 0, 0};
  void* block = as_parent<Path::ordinary>(head, size, real_call);
  if ((head.flags & protocol::has_children) == 0) [[likely]]
    return block;
  self.bytes_to_sample += static_cast<int64_t>(size);  // They are about to be counted again.
  block = record_allocate(head, block, size, TINYPROF_HOOK_FRAME());
  keep_frame();
  return block;
}

template <class Real>
[[gnu::always_inline]] inline void deallocate_unsampled(Call call, uint8_t flags, void* block, Real real_call) {
  free_unsampled<Path::ordinary>({protocol::Type::free, call, flags, 0, 0, 0}, reinterpret_cast<uint64_t>(block),
                                 TINYPROF_HOOK_FRAME(), real_call);
  keep_frame();
}

// The real call may change `size`. If it gives no block, is_kept() tells whether the old one lives on.
template <class Real, class IsKept>
[[gnu::always_inline]] inline void* reallocate(Call call, void* old_block, const size_t& size, Real real_call,
                                               IsKept is_kept, const HookFrame* hook) {
  if (old_block == nullptr) return allocate(call, 0, size, 0, real_call, false, hook);
  if (!is_ordinary(hook) && is_only_forwarded(hook, size)) return real_call();
  const auto old_address = reinterpret_cast<uint64_t>(old_block);
  const MoveUnderWay move;
  const bool sampling = process.sampling;
  const bool old_recorded = !sampling || (sampled_blocks.may_have(old_address) && sampled_blocks.take(old_address));
  const uint64_t stamp = old_recorded ? stamps.next() : 0;
  protocol::Head head{protocol::Type::reallocate, call, 0, 0, 0, 0};
  void* block = as_parent<Path::any>(head, size, real_call);
  note_passed_to_malloc(old_block, block);
  const bool refused = block == nullptr && is_kept();
  if (sampling) {
    // The old and the new block are sampled independently, so that each has the weight of its own size.
    if (old_recorded && refused) sampled_blocks.add(old_address);
    if (old_recorded && !refused) record_free({protocol::Type::free, call, 0, 0, 0, 0}, old_address, stamp, hook);
    head.type = protocol::Type::allocate;
    finish_allocate(head, block, size, hook);
  } else {
    if (refused) head.flags |= protocol::call_failed;
    record_reallocate(head, {reinterpret_cast<uint64_t>(block), size, old_address, stamp}, hook);
  }
  keep_frame();
  return block;
}

template <class Real>
[[gnu::always_inline]] inline void* reallocate(Call call, void* old_block, size_t size, Real real_call) {
  return reallocate(call, old_block, size, real_call, [=] { return size != 0; }, TINYPROF_HOOK_FRAME());
}

}  // namespace tinyprof::agent
