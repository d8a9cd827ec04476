// Unwinds the stacks of stopped threads, with the unwind information in the target's memory.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runner/ptrace/arch.h"
#include "runner/ptrace/loaded_modules.h"

namespace tinyprof::runner::attach {

struct StackFrame {
  uint64_t pc = 0;
  // The innermost frame, or one that a signal interrupted: it may stand at any instruction, and not only after a call.
  bool interrupted = false;

  // An address within the frame's function.
  [[nodiscard]] uint64_t inside() const { return interrupted ? pc : pc - 1; }
};

class StackWalker {
 public:
  StackWalker(const Target& target, const LoadedModules& loaded);
  ~StackWalker();

  // After the program was refreshed or has run.
  void refresh();
  // Innermost first, and never empty. It ends early at code without unwind information or a frame pointer.
  std::vector<StackFrame> walk(const Registers& registers);

 private:
  class Session;
  std::unique_ptr<Session> session_;
};

}  // namespace tinyprof::runner::attach
