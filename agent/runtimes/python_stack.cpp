#include "agent/runtimes/python_stack.h"

#include <span>

#include "agent/base/image.h"
#include "agent/runtimes/python.h"
#include "agent/runtimes/python_code.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {
namespace {

using protocol::max_stack_depth;
using protocol::PythonFrame;

[[gnu::noinline]] void announce(ThreadWriter& writer) {
  const Span evaluator[] = {python.symbols.evaluator, python.cold_evaluator};
  writer.send_with_payload(protocol::PythonMessage{.version = python.version, .support = python.support},
                           std::as_bytes(std::span(evaluator)));
  python.announced_in.store(image.generation);
}

// Only its own thread changes a chain of frames, with one exception: the thread that finalizes Python frees those of
// all others. So it waits for the walks that began before it did, but not for ever: a signal handler may have left one.
[[gnu::noinline]] void await_walks() {
  constexpr unsigned most_sleeps = 1 << 15;
  for (unsigned sleeps = 0; fork_guard.python_walks.load() > 0; ++sleeps) {
    if (sleeps == most_sleeps) fork_guard.python_walks.store(0);
    sleep_briefly();
  }
}

// Up to 3.10, each frame has a native call of the evaluator to itself.
uint32_t walk_frame_objects(uint64_t frame, PythonFrame* frames) {
  const PythonLayout& layout = python.layout;
  const int32_t unit = protocol::minor_version(python.version) == 9 ? 1 : 2;
  uint32_t count = 0;
  for (; frame != 0 && count < max_stack_depth; frame = field(frame, layout.previous)) {
    frames[count++] = {field(frame, layout.code),
                       static_cast<uint32_t>(field<int32_t>(frame, layout.instruction) * unit), 1};
  }
  return count;
}

// A frame that has not reached its first line is left out, as Python itself does: it is making a generator or cells for
// its caller. So is one whose code is being freed.
[[gnu::always_inline]] inline PythonFrame shown_part(uint64_t frame, uint8_t owner, const PythonLayout& layout,
                                                     uint64_t code_type) {
  constexpr uint64_t tag_bits = 7;  // From 3.14 on.
  const uint64_t code = field(frame, layout.code) & ~tag_bits;
  if (code == 0 || field(code, python_offset::type) != code_type ||
      field<uint32_t>(code, python_offset::references) == 0) {
    return {};
  }
  const auto offset = static_cast<int32_t>(field(frame, layout.instruction) - code - layout.code_bytes);
  if (offset < 2 * field<int32_t>(code, layout.first_traceable) && owner != owned_by_generator) return {};
  return {code, static_cast<uint32_t>(offset), 0};
}

uint32_t walk_interpreter_frames(uint64_t frame, PythonFrame* frames) {
  const PythonLayout layout = python.layout;
  const uint64_t code_type = python.symbols.code_type;
  const bool has_entry_flag = layout.is_entry != PythonLayout::none;
  PythonFrame* next = frames;
  for (; frame != 0 && next != frames + max_stack_depth; frame = field(frame, layout.previous)) {
    const uint8_t owner = field<uint8_t>(frame, layout.owner);
    const bool is_entry = has_entry_flag ? field<bool>(frame, layout.is_entry) : owner == owned_by_evaluator;
    const PythonFrame shown = owner < owned_by_evaluator ? shown_part(frame, owner, layout, code_type) : PythonFrame();
    if (shown.code != 0) [[likely]] {
      *next++ = {shown.code, shown.offset, is_entry ? 1U : 0U};
    } else if (is_entry) {
      if (next == frames || next[-1].is_entry != 0) *next++ = {};
      next[-1].is_entry = 1;
    }
  }
  return static_cast<uint32_t>(next - frames);
}

// Innermost first.
uint32_t walk(uint64_t thread, PythonFrame* frames) {
  const PythonLayout& layout = python.layout;
  const uint64_t holder = thread != 0 && layout.cframe != PythonLayout::none ? field(thread, layout.cframe) : thread;
  if (holder == 0) return 0;
  const uint64_t frame = field(holder, layout.current_frame);
  return layout.owner == PythonLayout::none ? walk_frame_objects(frame, frames)
                                            : walk_interpreter_frames(frame, frames);
}

// `thread` is its PyThreadState, or 0 for no frames.
void send_changes(ThreadWriter& writer, uint64_t thread) {
  PythonStack& stack = writer.python_stack();
  const uint32_t depth = walk(thread, stack.walked);
  const uint64_t epoch = code_epoch.load(std::memory_order_relaxed);
  const uint32_t comparable = stack.code_epoch == epoch ? std::min(depth, stack.depth) : 0;
  uint32_t keep = 0;
  for (const PythonFrame* walked = stack.walked + depth; keep < comparable && stack.sent[keep] == *--walked;) ++keep;
  if (keep == depth && depth == stack.depth && stack.code_epoch != 0) return;
  for (uint32_t index = keep; index < depth; ++index) {
    const PythonFrame frame = stack.walked[depth - 1 - index];
    const bool is_known = index < comparable && stack.sent[index].code == frame.code;
    if (!is_known && frame.code != 0) ensure_code_sent(frame.code, writer);
    stack.sent[index] = frame;
  }
  stack.depth = depth;
  stack.code_epoch = epoch;
  writer.send_python_stack(keep);
}

}  // namespace

void send_python_frames(ThreadWriter& writer, protocol::Type type, Call call, const HookFrame* hook) {
  const bool holds_gil = is_pymalloc(call) || is_pymalloc(self.enclosing.call);
  if (holds_gil || python.module.contains(hook->return_address)) {
    follow_python_life();
    if (!python.running.load(std::memory_order_relaxed) && fork_guard.python_walks.load() > 0) await_walks();
  }
  if (python.examined.load(std::memory_order_acquire) != Python::Examined::yes) return;
  if (python.announced_in.load(std::memory_order_acquire) != image.generation) announce(writer);
  if (python.support != protocol::PythonSupport::known || !protocol::has_python_stack(type, call)) return;

  // Once Python has stopped running, its library may be unloaded at any moment.
  const uint64_t thread = holds_gil || python.running.load() ? python.symbols.this_thread() : 0;
  if (holds_gil || thread == 0) return send_changes(writer, thread);
  ++fork_guard.python_walks;
  send_changes(writer, python.symbols.is_finalizing() == 0 ? thread : 0);
  --fork_guard.python_walks;
}

}  // namespace tinyprof::agent
