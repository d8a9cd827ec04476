#include "agent/hooks/heap_call.h"

#include "agent/providers/allocator_libraries.h"
#include "agent/runtimes/python_stack.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {

void* record_allocate(protocol::Head head, void* block, uint64_t size, const HookFrame* hook) {
  const auto address = reinterpret_cast<uint64_t>(block);
  if (process.sampling) {
    if (block != nullptr && is_sampled(size)) {
      sampled_blocks.add(address);
    } else if ((head.flags & protocol::has_children) == 0) {
      return block;
    } else {
      head.flags |= protocol::unsampled;
    }
  }
  const ScopedWriter writer;
  if (!writer) [[unlikely]]
    return block;
  update_python_stack(*writer, head, hook);
  const uint32_t keep = writer->capture_or_recognise(hook);
  writer->write(head, stamps.next(), protocol::Allocate{address, size}, keep);
  return block;
}

void record_free(protocol::Head head, uint64_t address, uint64_t stamp, const HookFrame* hook) {
  const ScopedWriter writer;
  if (!writer) [[unlikely]]
    return;
  const uint32_t keep = writer->capture_or_recognise(hook);
  if (stamp > process.module_stamp.load(std::memory_order_relaxed)) [[likely]] {
    writer->write(head, stamp, protocol::Free{address}, keep);
  } else {
    head.type = protocol::Type::reallocate;
    writer->write(head, stamps.next(), protocol::Reallocate{0, 0, address, stamp}, keep);
  }
  // To the collector the block is live until the record is committed, so a scan must find a pointer to it until then.
  asm volatile("" ::"g"(address) : "memory");
}

void record_reallocate(protocol::Head head, const protocol::Reallocate& record, const HookFrame* hook) {
  const ScopedWriter writer;
  if (!writer) [[unlikely]]
    return;
  update_python_stack(*writer, head, hook);
  const uint32_t keep = writer->capture_or_recognise(hook);
  writer->write(head, stamps.next(), record, keep);
}

// Whether to forward a call without recording it. A nested call from the allocator's own code is part of the outer
// call. A nested call from anywhere else, such as a signal handler or a new_handler, is the program's. So
// is one from CPython's allocator, whose hooks then record nothing.
bool is_only_forwarded(const HookFrame* hook) {
  if (started_mode() == Mode::forward || self.in_library_call) return true;
  if (self.enclosing.call == Call::unknown || is_pymalloc(self.enclosing.call)) return false;
  if (process.agent.contains(hook->return_address)) return true;
  for (const Range& allocator : real.allocators) {
    if (allocator.contains(hook->return_address)) return true;
  }
  return is_allocator_library(hook->return_address) || real.linked_allocator.contains(hook->return_address) ||
         (self.libc_serves_allocator && real.libc_code.contains(hook->return_address));
}

}  // namespace tinyprof::agent
