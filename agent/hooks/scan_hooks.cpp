#include "agent/hooks/scan_hooks.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "agent/hooks/system_calls.h"
#include "agent/providers/real_functions.h"

namespace tinyprof::agent {
namespace {

bool is_in_exit_function(uint64_t return_address) {
  const ElfImage libc(libc_map());
  return std::ranges::any_of(std::array{"exit", "quick_exit"}, [&](const char* name) {
    const Elf64_Sym* symbol = libc.definition(name);
    return symbol != nullptr && Range{libc.bias() + symbol->st_value, symbol->st_size}.contains(return_address - 1);
  });
}

}  // namespace

void find_exit_frame(Unwinder& unwinder, protocol::ExitFrame& frame) {
  DwarfUnwinder& walk = unwinder.begin_general_walk();
  const auto take_frame = [&] {
    frame.stack_pointer = walk.sp();
    std::ranges::copy(walk.registers(), frame.registers);
  };
  frame.thread_pointer = reinterpret_cast<uint64_t>(__builtin_thread_pointer());
  take_frame();
  if (!unwinder.step_out_of_agent()) return;
  using Step = Unwinder::GeneralStep;
  take_frame();
  // Only libc's own frames are passed over. An exit handler that calls `_exit` has live variables.
  bool is_in_libc = true;
  for (uint32_t depth = 0; depth < protocol::max_stack_depth; ++depth) {
    is_in_libc &= real.libc_code.contains(walk.pc());
    const bool leaves_exit = is_in_libc && is_in_exit_function(walk.pc());
    if (const Step step = unwinder.step_by_dwarf(); step != Step::made) {
      frame.may_be_on_fiber = step != Step::outermost ? 1 : 0;
      return;
    }
    if (leaves_exit) take_frame();
  }
}

extern "C" long hook_sigaltstack(const stack_t* stack, stack_t* old) {
  const long result = raw_syscall(SYS_sigaltstack, stack, old);
  // The kernel is asked, as `old` may have overwritten `stack`.
  if (stack_t now{}; stack != nullptr && result == 0 && guarded_syscall<Syscall::get_signal_stack>(&now) == 0) {
    self.facts.signal_stack = reinterpret_cast<uint64_t>(now.ss_sp);
    self.facts.signal_stack_bytes = now.ss_size;
  }
  return libc_result(result);
}

}  // namespace tinyprof::agent
