// The one list of the system calls that the agent makes for itself, as opposed to those that it makes for the program.
// Seccomp filters are evaluated against this list, an attach checks it beforehand, and a test compares it with
// docs/limits.md.
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <ctime>

#include "shared/arch/arch.h"

namespace tinyprof::syscalls {

using SyscallArguments = std::array<uint64_t, 6>;

// An argument that differs from call to call, such as an address or a descriptor.
inline constexpr uint64_t varies = 0x7661'7269'6573'0000;
// libc passes these as 32-bit numbers, and a filter may compare all 64 bits.
inline constexpr uint64_t at_cwd = static_cast<uint32_t>(AT_FDCWD);
inline constexpr uint64_t no_fd = static_cast<uint32_t>(-1);

// When a system call is indispensable. If any other is forbidden, the agent works around it or reports what is lost.
enum Need : uint8_t {
  dispensable = 0,
  to_start = 1,  // In a program that has just been exec'd.
  to_attach = 2,
  always = to_start | to_attach,
};

// X(id, system call, need, arguments...)
#define TINYPROF_AGENT_SYSCALLS(X)                                                                                   \
  /* While it records. */                                                                                            \
  X(block_signals, rt_sigprocmask, to_attach, SIG_BLOCK, varies, varies, 8)                                          \
  X(restore_signals, rt_sigprocmask, to_attach, SIG_SETMASK, varies, 0, 8)                                           \
  X(test_address, rt_sigprocmask, always, ~0ULL, varies, 0, 8)                                                       \
  X(futex_wait, futex, to_attach, varies, FUTEX_WAIT, 1, varies)                                                     \
  X(futex_wake, futex, to_attach, varies, FUTEX_WAKE, 1)                                                             \
  X(get_signal_stack, sigaltstack, dispensable, 0, varies)                                                           \
  X(get_break, brk, dispensable, 0)                                                                                  \
  X(get_time, clock_gettime, dispensable, CLOCK_MONOTONIC, varies)                                                   \
  /* For a new thread or image. */                                                                                   \
  X(get_pid, getpid, always)                                                                                         \
  X(get_parent_pid, getppid, dispensable)                                                                            \
  X(get_thread_id, gettid, to_attach)                                                                                \
  X(get_thread_name, prctl, dispensable, PR_GET_NAME, varies)                                                        \
  X(test_thread, tgkill, dispensable, varies, varies, 0)                                                             \
  X(map_private, mmap, always, 0, varies, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, no_fd, 0)             \
  X(map_private_over, mmap, dispensable, varies, varies, PROT_READ | PROT_WRITE,                                     \
    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, no_fd, 0)                                                               \
  X(remap, mremap, always, varies, varies, varies, MREMAP_MAYMOVE)                                                   \
  X(unmap, munmap, always, varies, varies)                                                                           \
  X(wipe_on_fork, madvise, dispensable, varies, varies, MADV_WIPEONFORK)                                             \
  X(omit_from_fork, madvise, dispensable, varies, varies, MADV_DONTFORK)                                             \
  X(discard, madvise, to_attach, varies, varies, MADV_DONTNEED)                                                      \
  X(stat, stat, dispensable, varies, varies)                                                                         \
  X(read_link, readlink, dispensable, varies, varies, varies)                                                        \
  X(get_cwd, getcwd, dispensable, varies, varies)                                                                    \
  /* To reach the collector. */                                                                                      \
  X(open_to_read, openat, to_start, at_cwd, varies, O_RDONLY | O_CLOEXEC)                                            \
  X(open_to_write, openat, dispensable, at_cwd, varies, O_RDWR | O_CLOEXEC)                                          \
  X(read, read, to_start, varies, varies, varies)                                                                    \
  X(read_at, pread64, to_attach, varies, varies, varies, varies)                                                     \
  X(close, close, always, varies)                                                                                    \
  X(map_shared, mmap, always, 0, varies, PROT_READ | PROT_WRITE, MAP_SHARED, varies, 0)                              \
  X(omit_from_core, madvise, dispensable, varies, varies, MADV_DONTDUMP)                                             \
  X(socket, socket, dispensable, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)                                          \
  X(set_socket_option, setsockopt, dispensable, varies, SOL_SOCKET, varies, varies, sizeof(timeval))                 \
  X(connect, connect, dispensable, varies, varies, varies)                                                           \
  X(send, sendto, dispensable, varies, varies, varies, MSG_NOSIGNAL)                                                 \
  X(receive, recvmsg, dispensable, varies, varies, MSG_CMSG_CLOEXEC)                                                 \
  X(stat_segment, shmctl, dispensable, varies, IPC_STAT, varies)                                                     \
  X(attach_segment, shmat, dispensable, varies, 0, 0)                                                                \
  X(socket_pair, socketpair, dispensable, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, varies)         \
  X(get_seccomp_mode, prctl, dispensable, PR_GET_SECCOMP)                                                            \
  X(get_tsc_mode, prctl, dispensable, PR_GET_TSC, varies)                                                            \
  /* To install hooks. */                                                                                            \
  X(protect_constants, mprotect, to_attach, varies, varies, PROT_READ)                                               \
  X(protect_data, mprotect, to_attach, varies, varies, PROT_READ | PROT_WRITE)                                       \
  X(protect_code, mprotect, dispensable, varies, varies, PROT_READ | PROT_EXEC)                                      \
  X(unprotect_code, mprotect, dispensable, varies, varies, PROT_READ | PROT_WRITE | PROT_EXEC)                       \
  X(map_code, mmap, dispensable, varies, arch::page_size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, no_fd, \
    0)                                                                                                               \
  X(map_file, mmap, dispensable, 0, varies, PROT_READ, MAP_PRIVATE, varies, 0)                                       \
  X(write_at, pwrite64, dispensable, varies, varies, varies, varies)                                                 \
  /* Before an exec. */                                                                                              \
  X(test_path, faccessat, dispensable, varies, varies, 0)                                                            \
  X(open_program, openat, dispensable, varies, varies, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)                 \
  X(open_path, openat, dispensable, varies, varies, O_PATH | O_CLOEXEC)                                              \
  X(stat_file, fstat, dispensable, varies, varies)                                                                   \
  X(stat_mount, fstatfs, dispensable, varies, varies)                                                                \
  X(get_attribute, fgetxattr, dispensable, varies, varies, 0, 0)                                                     \
  X(get_users, getresuid, dispensable, varies, varies, varies)                                                       \
  X(get_groups, getresgid, dispensable, varies, varies, varies)                                                      \
  X(map_file_as_code, mmap, dispensable, 0, arch::page_size, PROT_READ | PROT_EXEC, MAP_PRIVATE, varies, 0)          \
  /* In a program that locks its memory. */                                                                          \
  X(lock, mlock2, dispensable, varies, varies, varies)                                                               \
  X(unlock, munlock, dispensable, varies, varies)                                                                    \
  X(get_lock_limit, getrlimit, dispensable, RLIMIT_MEMLOCK, varies)                                                  \
  /* To start a collector, where there is no runner. */                                                              \
  X(pipe, pipe2, dispensable, varies, O_CLOEXEC)                                                                     \
  X(clone, clone, dispensable, 0)                                                                                    \
  X(wait, wait4, dispensable, varies, varies, __WALL)                                                                \
  X(get_subreaper, prctl, dispensable, PR_GET_CHILD_SUBREAPER, varies)                                               \
  X(set_subreaper, prctl, dispensable, PR_SET_CHILD_SUBREAPER, varies)

enum class Syscall : uint8_t {
#define TINYPROF_ID(id, ...) id,
  TINYPROF_AGENT_SYSCALLS(TINYPROF_ID)
#undef TINYPROF_ID
};

struct SyscallShape {
  const char* name;
  long number;
  Need need;
  SyscallArguments arguments;
};

// By Syscall.
inline constexpr SyscallShape agent_syscalls[] = {
#define TINYPROF_SHAPE(id, call, need, ...) {#call, SYS_##call, need, {__VA_ARGS__}},
    TINYPROF_AGENT_SYSCALLS(TINYPROF_SHAPE)
#undef TINYPROF_SHAPE
};

// A bit for each Syscall.
using SyscallSet = uint64_t;
static_assert(std::size(agent_syscalls) <= 64);

template <class... Calls>
constexpr SyscallSet set_of(Calls... calls) {
  return ((SyscallSet{1} << static_cast<unsigned>(calls)) | ...);
}

// The calls whose shape satisfies the predicate.
template <class Predicate>
constexpr SyscallSet calls_where(Predicate chosen) {
  SyscallSet set = 0;
  for (unsigned index = 0; index < std::size(agent_syscalls); ++index)
    set |= SyscallSet{chosen(agent_syscalls[index])} << index;
  return set;
}

// Whether a newly exec'd agent can reach the collector and take a ring without these calls.
constexpr bool can_start_without(SyscallSet forbidden) {
  using enum Syscall;
  constexpr SyscallSet needed = calls_where([](const SyscallShape& call) { return (call.need & to_start) != 0; });
  const auto allows = [=](SyscallSet calls) { return (forbidden & calls) == 0; };
  return allows(needed) && (allows(set_of(wipe_on_fork)) || allows(set_of(omit_from_fork))) &&
         (allows(set_of(read_link, open_to_write)) ||
          allows(set_of(socket, set_socket_option, connect, send, receive)));
}

// Gives the kernel's result, or -EPERM in place of a call that a seccomp filter forbids. The agent and the runner each
// define it, for what they know of their filters.
long syscall_unless_forbidden(Syscall call, const SyscallArguments& arguments);

// `values` are those that vary. The others come from the list, so the call that is made is exactly the one that the
// filters were evaluated for.
template <Syscall call, class... Values>
SyscallArguments arguments_of(Values... values) {
  constexpr SyscallArguments shape = agent_syscalls[static_cast<unsigned>(call)].arguments;
  static_assert(std::count(shape.begin(), shape.end(), varies) == sizeof...(values));
  const uint64_t given[] = {(uint64_t)values..., 0};
  SyscallArguments arguments = shape;
  unsigned next = 0;
#pragma GCC unroll 6
  for (uint64_t& argument : arguments) {
    if (argument == varies) argument = given[next++];
  }
  return arguments;
}

template <Syscall call, class... Values>
long guarded_syscall(Values... values) {
  return syscall_unless_forbidden(call, arguments_of<call>(values...));
}

inline long make_syscall(Syscall call, const SyscallArguments& arguments) {
  const auto& [a, b, c, d, e, f] = arguments;
  return arch::raw_syscall(agent_syscalls[static_cast<unsigned>(call)].number, a, b, c, d, e, f);
}

}  // namespace tinyprof::syscalls
