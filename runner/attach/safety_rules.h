// Decides from a stopped thread's stack what may safely be done with it.
#pragma once

#include <vector>

#include "runner/ptrace/loaded_modules.h"
#include "runner/ptrace/stack_walker.h"

namespace tinyprof::runner::attach {

struct ThreadState {
  Registers registers;
  std::vector<StackFrame> frames;
};

class SafetyRules {
 public:
  explicit SafetyRules(const LoadedModules& loaded);

  // For when the list of modules has been read again.
  void refresh();

  // dlopen takes the locks of the loader, the allocator and the list of stacks, and uses the thread's cache of blocks.
  // The thread must be using none of them, not even below a signal handler.
  [[nodiscard]] bool can_call_dlopen(const ThreadState& thread) const;
  // It may be binding a symbol, which takes no lock.
  [[nodiscard]] bool runs_loader(const ThreadState& thread) const;
  [[nodiscard]] bool has_loader_frame(const ThreadState& thread) const;
  // It may be using its ring.
  [[nodiscard]] bool is_in_hook(const ThreadState& thread) const;

 private:
  // Here libpthread counts as a part of libc.
  [[nodiscard]] bool is_libcs(uint64_t address) const;
  [[nodiscard]] bool has_frame_in(const ThreadState& thread, Span code) const;
  [[nodiscard]] bool is_in_harmless_call(const ThreadState& thread) const;
  [[nodiscard]] bool is_in_string_function(const ThreadState& thread) const;

  const LoadedModules& loaded_;
  std::vector<Span> libc_;
  std::vector<Span> locking_functions_;
  std::vector<Span> programs_own_waits_;
};

}  // namespace tinyprof::runner::attach
