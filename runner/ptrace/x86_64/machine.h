// What an attach must know of the processor: registers, system calls as a tracer sees them, and two pieces of code.
#pragma once

#include <elf.h>
#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace tinyprof::runner::attach {

inline constexpr uint64_t ifunc_relocation = ELF64_R_INFO(0, R_X86_64_IRELATIVE);
inline constexpr uint64_t tls_offset_relocation = ELF64_R_INFO(0, R_X86_64_TPOFF64);
// From a thread pointer, which the executable's thread-local storage lies just below.
constexpr uint64_t executables_tls_offset(const Elf64_Phdr& tls) {
  return -(tls.p_memsz + ((-tls.p_vaddr - tls.p_memsz) & (tls.p_align == 0 ? 0 : tls.p_align - 1)));
}

inline constexpr std::string_view signal_return_code{"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9};  // mov $15, %rax; syscall
inline constexpr std::string_view system_call_code = "\x0f\x05\xc3";                        // syscall; ret

// A function may keep its variables this far below the stack pointer.
inline constexpr uint64_t red_zone_bytes = 128;

struct SystemCall {
  long number = -1;
  std::array<uint64_t, 6> arguments{};
};

// The general registers of a thread that is stopped under ptrace.
struct Registers {
  static std::optional<Registers> of(pid_t thread);
  void store(pid_t thread) const;

  [[nodiscard]] uint64_t pc() const { return raw.rip; }
  [[nodiscard]] uint64_t stack_pointer() const { return raw.rsp; }
  [[nodiscard]] uint64_t thread_pointer() const { return raw.fs_base; }
  [[nodiscard]] std::array<uint64_t, 17> by_dwarf_number() const;

  // The call that the thread is entering or leaving. Its number is negative if there is none.
  [[nodiscard]] SystemCall system_call() const;
  void set_system_call(const SystemCall& call);
  [[nodiscard]] long result() const { return static_cast<long>(raw.rax); }
  // It was waiting in that call, and will make it again.
  [[nodiscard]] bool is_blocked() const;
  // The registers with which it goes on, unless a signal handler runs first.
  [[nodiscard]] Registers resumed() const;
  // A stop makes some calls fail with EINTR: epoll_wait, sigtimedwait, semop, and those on sockets with a timeout. This
  // has the kernel restart them as it does poll, so that only a signal handler interrupts them. Returns false if the
  // thread is in no such call.
  bool restart_if_interrupted();

  user_regs_struct raw{};
};

// The general and the vector registers of a stopped thread: compilers keep pointers in both.
std::vector<uint64_t> all_register_words(pid_t thread);

}  // namespace tinyprof::runner::attach
