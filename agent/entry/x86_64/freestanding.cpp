// The agent's own copies of the functions that the compiler calls. libc's may not be ready when the first hook runs,
// and a sanitizer or the program may have replaced them.
asm(R"(
  .macro function name
  .globl \name
  .hidden \name
  .type \name, @function
  \name: .cfi_startproc
  .endm

  .pushsection .text
  function memcpy
  mov %rdi, %rax
  mov %rdx, %rcx
  rep movsb
  ret
  .cfi_endproc

  function memmove
  mov %rdi, %rax
  sub %rsi, %rax
  cmp %rdx, %rax
  jae memcpy
1:
  movzbl -1(%rsi,%rdx), %eax
  mov %al, -1(%rdi,%rdx)
  dec %rdx
  jnz 1b
  mov %rdi, %rax
  ret
  .cfi_endproc

  function memset
  mov %rdi, %r8
  mov %esi, %eax
  mov %rdx, %rcx
  rep stosb
  mov %r8, %rax
  ret
  .cfi_endproc

  function strlen
  mov $-1, %rax
1:
  inc %rax
  cmpb $0, (%rdi,%rax)
  jne 1b
  ret
  .cfi_endproc
  .popsection
)");
