#include "agent/hooks/heap_call.h"

#include "agent/lane.h"

namespace tinyprof::agent {

void record_allocate(channel::Head head, uint64_t address, uint64_t size, const HookFrame* hook) {
  const EnteredLane lane;
  if (!lane) [[unlikely]]
    return;
  const uint32_t keep = lane->capture_or_recognise(hook);
  lane->write(head, stamps.next(), channel::Allocate{address, size}, keep);
}

void record_free(channel::Head head, uint64_t address, uint64_t stamp, const HookFrame* hook) {
  const EnteredLane lane;
  if (!lane) [[unlikely]]
    return;
  const uint32_t keep = lane->capture_or_recognise(hook);
  if (stamp > process.module_stamp.load(std::memory_order_relaxed)) [[likely]] {
    lane->write(head, stamp, channel::Free{address}, keep);
  } else {
    head.type = channel::Type::reallocate;
    lane->write(head, stamps.next(), channel::Reallocate{0, 0, address, stamp}, keep);
  }
}

void record_reallocate(channel::Head head, const channel::Reallocate& record, const HookFrame* hook) {
  const EnteredLane lane;
  if (!lane) [[unlikely]]
    return;
  const uint32_t keep = lane->capture_or_recognise(hook);
  lane->write(head, stamps.next(), record, keep);
}

// A call from anywhere else, such as a signal handler or a new_handler, is the program's.
bool is_allocators_own(const HookFrame* hook) {
  if (self.in_own_call || process.agent.contains(hook->return_address)) return true;
  for (const Range& allocator : real.allocators) {
    if (allocator.contains(hook->return_address)) return true;
  }
  return false;
}

}  // namespace tinyprof::agent
