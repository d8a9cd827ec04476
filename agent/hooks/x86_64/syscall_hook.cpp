// Stands in for libc's syscall(), through which tcmalloc and others map pages, libseccomp installs filters, and some
// runtimes exec.
#include "agent/hooks/system_calls.h"

namespace tinyprof::agent {

extern "C" long observed_syscall(long number, long a, long b, long c, long d, long e, long f) {
  const Arguments arguments{{a, b, c, d, e, f}};
  if (number == SYS_exit_group) end_process(static_cast<int>(a));
  if (number == SYS_execve || number == SYS_execveat) return libc_result(execute(number, arguments));
  if (number == SYS_prctl || number == SYS_seccomp) return libc_result(sandbox_operation(number, arguments));
  if (number == SYS_mlockall) return libc_result(lock_all(a));
  return libc_result(page_operation(number, arguments, TINYPROF_HOOK_FRAME()));
}

extern "C" long failed_syscall(long result) { return libc_result(result); }

static_assert(SYS_mmap == 9 && SYS_mprotect == 10 && SYS_munmap == 11 && SYS_mremap == 25 && SYS_madvise == 28 &&
              SYS_execve == 59 && SYS_mlockall == 151 && SYS_prctl == 157 && SYS_exit_group == 231 &&
              SYS_seccomp == 317 && SYS_execveat == 322);

// Any other call is made with no frame, as libc makes it: clone and vfork return here on a stack that is not ours.
asm(R"(
  .pushsection .text
  .globl hook_syscall
  .hidden hook_syscall
  .type hook_syscall, @function
hook_syscall:
  .cfi_startproc
  .irp number, 9, 10, 11, 25, 28, 59, 151, 157, 231, 317, 322
  cmp $\number, %rdi
  je observed_syscall
  .endr
  mov %rdi, %rax
  mov %rsi, %rdi
  mov %rdx, %rsi
  mov %rcx, %rdx
  mov %r8, %r10
  mov %r9, %r8
  mov 8(%rsp), %r9
  syscall
  cmp $-4095, %rax
  jae 1f
  ret
1:
  mov %rax, %rdi
  jmp failed_syscall
  .cfi_endproc
  .popsection
)");

}  // namespace tinyprof::agent
