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

static_assert(tinyprof::agent::detour_number_offset == -16);

// The saved registers are rdi, rsi, rdx, rcx, r8, r9, rax, r10 and r11, a spare word, and xmm0 to xmm15.
asm(R"(
  .pushsection .text
  .macro tinyprof_load_registers base
  mov 0(\base), %rdi
  mov 8(\base), %rsi
  mov 16(\base), %rdx
  mov 24(\base), %rcx
  mov 32(\base), %r8
  mov 40(\base), %r9
  mov 48(\base), %rax
  mov 56(\base), %r10
  mov 64(\base), %r11
  .endm

  .globl tinyprof_register_saving_thunk
  .hidden tinyprof_register_saving_thunk
  .type tinyprof_register_saving_thunk, @function
tinyprof_register_saving_thunk:
  .cfi_startproc
  .cfi_personality 0x1b, tinyprof_unwind_entry_point
  endbr64
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  sub $16 + 80 + 256, %rsp
  and $-16, %rsp
  .set .Loffset, 0
  .irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11
  mov %\register, .Loffset(%rsp)
  .set .Loffset, .Loffset + 8
  .endr
  movq $0, 72(%rsp)
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps %xmm\n, 80 + 16 * \n(%rsp)
  .endr
  mov -8(%rbp), %edi
  mov %rsp, %rsi
  mov %rbp, %rdx
  call tinyprof_serve_saving_registers
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps 80 + 16 * \n(%rsp), %xmm\n
  .endr
  tinyprof_load_registers %rsp
  leave
  .cfi_def_cfa %rsp, 8
  .cfi_restore %rbp
  ret
  .cfi_endproc
  .size tinyprof_register_saving_thunk, . - tinyprof_register_saving_thunk

  .globl tinyprof_call_with_registers
  .hidden tinyprof_call_with_registers
  .type tinyprof_call_with_registers, @function
tinyprof_call_with_registers:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  push %rdi
  push %rsi
  test $1, %cl
  jz 1f
  push $0
1:
  jrcxz 3f
2:
  push -8(%rdx,%rcx,8)
  dec %rcx
  jnz 2b
3:
  mov %rsi, %r11
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movaps 80 + 16 * \n(%r11), %xmm\n
  .endr
  tinyprof_load_registers %r11
  call *-8(%rbp)
  mov -16(%rbp), %r11
  mov %rdx, 16(%r11)
  mov %rax, 48(%r11)
  movaps %xmm0, 80(%r11)
  movaps %xmm1, 96(%r11)
  leave
  .cfi_def_cfa %rsp, 8
  .cfi_restore %rbp
  ret
  .cfi_endproc
  .size tinyprof_call_with_registers, . - tinyprof_call_with_registers
  .popsection
)");
