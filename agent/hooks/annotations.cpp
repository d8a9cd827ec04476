// Receives the calls of tinyprof.h: scopes, marks and custom allocators.
#include "agent/hooks/annotations.h"

#include "agent/base/image.h"
#include "agent/hooks/heap_call.h"
#include "agent/providers/built_in_allocators.h"
#include "agent/runtimes/python_stack.h"
#include "agent/transport/connection.h"
#include "agent/transport/thread_writer.h"
#define TINYPROF_DISABLE
#include "include/tinyprof.h"

namespace tinyprof::agent {
namespace {

using protocol::Action;
using protocol::Topic;

// The allocator's number. It is declared once in each image, so a forked child's ledger has it too.
uint32_t declared(tinyprof_allocator& allocator, ThreadWriter& writer) {
  const std::atomic_ref number(allocator.agent_state[0]);
  const std::atomic_ref declared_in(allocator.agent_state[1]);
  unsigned none = 0;
  if (number.load() == 0) number.compare_exchange_strong(none, take_allocator_number());
  if (declared_in.load() != image.generation) {
    writer.send(protocol::AllocatorMessage{.number = number.load(), .kind = static_cast<uint64_t>(allocator.kind)},
                {allocator.name});
    declared_in.store(image.generation);
  }
  return number.load();
}

}  // namespace

void record_annotation(ThreadWriter& writer, const protocol::Annotation& annotation, uint8_t alignment_log2,
                       const HookFrame* hook) {
  const protocol::Head head{protocol::Type::annotation, Call::annotated, 0, alignment_log2, 0, 0};
  update_python_stack(writer, head, hook);
  const uint32_t keep = writer.capture(hook);
  writer.write(head, stamps.next(), annotation, keep);
}

extern "C" [[gnu::visibility("default")]] void tinyprof_annotate_v1(int request, tinyprof_allocator* allocator,
                                                                    const void* pointer, size_t size,
                                                                    size_t alignment) {
  const Mode mode = started_mode();
  const ScopedWriter writer;
  if (!writer) return;
  const auto* text = static_cast<const char*>(pointer);
  if (request == TINYPROF_SCOPE_ENTER_) writer->send(protocol::LabelMessage{Topic::scope_enter}, {text});
  if (request == TINYPROF_SCOPE_EXIT_) writer->send(protocol::LabelMessage{Topic::scope_exit});
  if (request == TINYPROF_MARK_) {
    writer->send(protocol::LabelMessage{Topic::mark}, {text});
    writer->await_collector();
  }
  if (request < TINYPROF_BEGIN_ || request > TINYPROF_DESTROYED_ || allocator == nullptr || mode == Mode::forward)
    return;

  const protocol::Annotation annotation{reinterpret_cast<uint64_t>(pointer), size, declared(*allocator, *writer),
                                        static_cast<Action>(request - TINYPROF_BEGIN_)};
  record_annotation(*writer, annotation, alignment_log2(alignment), TINYPROF_HOOK_FRAME());
  // Memory that held an allocator may be used for a new one without being initialised again.
  if (request == TINYPROF_DESTROYED_) allocator->agent_state[0] = allocator->agent_state[1] = 0;
}

}  // namespace tinyprof::agent
