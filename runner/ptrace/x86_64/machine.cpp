#include "runner/ptrace/x86_64/machine.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>

namespace tinyprof::runner::attach {

// The kernel's own results, which only a tracer sees.
constexpr long restart_if_asked = -512;
constexpr long restart_unless_handled = -514;
constexpr long restart_with_rest = -516;

std::optional<Registers> Registers::of(pid_t thread) {
  Registers registers;
  return ptrace(PTRACE_GETREGS, thread, 0, &registers.raw) == 0 ? std::optional(registers) : std::nullopt;
}

std::vector<uint64_t> all_register_words(pid_t thread) {
  constexpr size_t most_words = 2048;
  std::vector<uint64_t> words;
  for (const int set : {NT_PRSTATUS, NT_FPREGSET, NT_X86_XSTATE}) {
    std::array<uint64_t, most_words> buffer;
    iovec room{buffer.data(), sizeof buffer};
    if (ptrace(PTRACE_GETREGSET, thread, set, &room) != 0) continue;
    std::copy_if(buffer.begin(), buffer.begin() + room.iov_len / sizeof(uint64_t), std::back_inserter(words),
                 [](uint64_t word) { return word != 0; });
  }
  return words;
}

void Registers::store(pid_t thread) const { ptrace(PTRACE_SETREGS, thread, 0, &raw); }

std::array<uint64_t, 17> Registers::by_dwarf_number() const {
  return {raw.rax, raw.rdx, raw.rcx, raw.rbx, raw.rsi, raw.rdi, raw.rbp, raw.rsp, raw.r8,
          raw.r9,  raw.r10, raw.r11, raw.r12, raw.r13, raw.r14, raw.r15, raw.rip};
}

SystemCall Registers::system_call() const {
  return {static_cast<long>(raw.orig_rax), {raw.rdi, raw.rsi, raw.rdx, raw.r10, raw.r8, raw.r9}};
}

void Registers::set_system_call(const SystemCall& call) {
  raw.orig_rax = call.number;
  const std::array slots{&raw.rdi, &raw.rsi, &raw.rdx, &raw.r10, &raw.r8, &raw.r9};
  for (size_t index = 0; index < slots.size(); ++index) *slots[index] = call.arguments[index];
}

bool Registers::is_blocked() const {
  return system_call().number >= 0 &&
         (result() == restart_with_rest || (result() <= restart_if_asked && result() >= restart_unless_handled));
}

Registers Registers::resumed() const {
  constexpr uint64_t instruction_size = 2;
  Registers next = *this;
  if (is_blocked()) {
    next.raw.rax = raw.orig_rax;
    next.raw.rip -= instruction_size;
  }
  return next;
}

bool Registers::restart_if_interrupted() {
  // An interrupted close has closed the descriptor.
  if (system_call().number < 0 || system_call().number == SYS_close || result() != -EINTR) return false;
  raw.rax = restart_unless_handled;
  return true;
}

}  // namespace tinyprof::runner::attach
