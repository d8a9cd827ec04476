#include "agent/arch/arch.h"
#include "agent/providers/allocator_libraries.h"

static_assert(tinyprof::agent::max_hooked_functions == 512 && tinyprof::agent::thunk_size == 16);

// The unwind information lets an exception from `operator new` pass. The encoding 0x1b is four bytes relative to pc.
asm(R"(
  .pushsection .text
  .globl tinyprof_entry_point_thunks
  .hidden tinyprof_entry_point_thunks
  .type tinyprof_entry_point_thunks, @function
  .balign 16
tinyprof_entry_point_thunks:
  .cfi_startproc
  .cfi_personality 0x1b, tinyprof_unwind_entry_point
  .set .Lthunk_number, 0
  .rept 512
  endbr64
  mov $.Lthunk_number, %eax
  jmp 1f
  .balign 16
  .set .Lthunk_number, .Lthunk_number + 1
  .endr
1:
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  push %r9
  push %r8
  push %rcx
  push %rdx
  push %rsi
  push %rdi
  mov %eax, %edi
  mov %rsp, %rsi
  mov %rbp, %rdx
  call tinyprof_serve_entry_point
  leave
  .cfi_def_cfa %rsp, 8
  .cfi_restore %rbp
  ret
  .cfi_endproc
  .size tinyprof_entry_point_thunks, . - tinyprof_entry_point_thunks
  .popsection
)");
