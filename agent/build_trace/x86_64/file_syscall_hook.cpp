// With --files, stands in front of hook_syscall for the opens and renames that a program makes through syscall().
#include "agent/build_trace/file_hooks.h"

namespace tinyprof::agent {

extern "C" long observed_file_syscall(long number, long a, long b, long c, long d, long e, long f) {
  return libc_result(file_operation(number, {{a, b, c, d, e, f}}));
}

static_assert(SYS_open == 2 && SYS_rename == 82 && SYS_creat == 85 && SYS_openat == 257 && SYS_renameat == 264 &&
              SYS_renameat2 == 316 && SYS_openat2 == 437);

asm(R"(
  .pushsection .text
  .globl hook_file_syscall
  .hidden hook_file_syscall
  .type hook_file_syscall, @function
hook_file_syscall:
  .cfi_startproc
  .irp number, 2, 82, 85, 257, 264, 316, 437
  cmp $\number, %rdi
  je observed_file_syscall
  .endr
  jmp hook_syscall
  .cfi_endproc
  .popsection
)");

}  // namespace tinyprof::agent
