// The launcher's entry points. At each, %rsp is aligned to 16 bytes and points to argc.
        .text

        .globl _start
_start:
        mov %rsp, %rdi
        call launch

// enter(stack, address)
        .globl enter
enter:
        mov %rdi, %rsp
        xor %edx, %edx
        jmp *%rsi

// The loader comes here in place of the program's entry point, with a function for atexit in %rdx.
        .globl after_loader
after_loader:
        mov %rdx, %rbx
        call restore_environment
        mov %rbx, %rdx
        jmp *%rax

        .section .note.GNU-stack, "", @progbits
