#include "agent/hooks/heap_call.h"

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

}  // namespace tinyprof::agent
