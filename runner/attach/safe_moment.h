// Judges from a thread's stack what may be done while it stands there.
#pragma once

#include <vector>

#include "runner/attach/program.h"
#include "runner/attach/stack_walker.h"

namespace tinyprof::runner::attach {

struct Standing {
  Registers registers;
  std::vector<Frame> frames;
};

class SafetyRules {
 public:
  explicit SafetyRules(const Program& program);

  // dlopen takes the locks of the loader, the allocator and the list of stacks, and uses the thread's cache of blocks.
  // The thread must be using none of them, not even below a signal handler.
  [[nodiscard]] bool can_call_dlopen(const Standing& thread) const;
  // It may be binding a symbol, which takes no lock.
  [[nodiscard]] bool runs_loader(const Standing& thread) const;
  [[nodiscard]] bool has_loader_frame(const Standing& thread) const;
  // It may be using its ring.
  [[nodiscard]] bool is_in_hook(const Standing& thread) const;

 private:
  [[nodiscard]] bool has_frame_in(const Standing& thread, Span code) const;
  [[nodiscard]] bool is_in_harmless_call(const Standing& thread) const;
  [[nodiscard]] bool is_in_string_function(const Standing& thread) const;

  const Program& program_;
  Span libc_;
  std::vector<Span> locking_functions_;
  std::vector<Span> programs_own_waits_;
};

}  // namespace tinyprof::runner::attach
