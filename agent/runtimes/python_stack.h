// Reads the calling thread's chain of Python frames. It calls no Python code, takes no lock and allocates nothing.
#pragma once

#include "agent/arch/arch.h"
#include "agent/base/process.h"

namespace tinyprof::agent {

void send_python_frames(ThreadWriter& writer, protocol::Type type, Call call, const HookFrame* hook);

// Comes before the record that has this head, and before memory is reused or unmapped by the call.
[[gnu::always_inline]] inline void update_python_stack(ThreadWriter& writer, protocol::Head head,
                                                       const HookFrame* hook) {
  if (process.has_python.load(std::memory_order_relaxed)) [[unlikely]]
    send_python_frames(writer, head.type, head.call, hook);
}

}  // namespace tinyprof::agent
