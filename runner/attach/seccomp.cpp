#include "runner/attach/seccomp.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <vector>

#include "runner/attach/x86_64/machine.h"
#include "runner/proc/fields.h"

namespace tinyprof::runner::attach {
namespace {

struct NeededCall {
  const char* name;
  SystemCall call;
  bool may_fail = false;
};

constexpr uint64_t any_address = 0x7f00'0000'0000;
constexpr uint64_t any_fd = 9;
constexpr uint64_t any_size = 4096;
constexpr uint64_t no_fd = ~0ULL;
constexpr auto here = static_cast<uint64_t>(AT_FDCWD);
constexpr uint64_t read_write = PROT_READ | PROT_WRITE;
constexpr uint64_t read_execute = PROT_READ | PROT_EXEC;
constexpr uint64_t anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

// What dlopen and the agent ask of the kernel, with the arguments that filters look at.
constexpr NeededCall needed_calls[] = {
    {"rt_sigreturn", {SYS_rt_sigreturn}},
    {"getpid", {SYS_getpid}},
    {"mmap", {SYS_mmap, {0, any_size, read_write, anonymous, no_fd}}},
    {"mmap", {SYS_mmap, {0, any_size, read_write, MAP_SHARED, any_fd}}},
    {"mmap", {SYS_mmap, {0, any_size, PROT_READ, MAP_PRIVATE | MAP_DENYWRITE, any_fd}}},
    {"mmap of code",
     {SYS_mmap, {any_address, any_size, read_execute, MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE, any_fd}}},
    {"mmap of code", {SYS_mmap, {any_address, any_size, read_execute, anonymous, no_fd}}, true},
    {"munmap", {SYS_munmap, {any_address, any_size}}},
    {"mremap", {SYS_mremap, {any_address, 0, any_size, MREMAP_MAYMOVE}}},
    {"mprotect", {SYS_mprotect, {any_address, any_size, PROT_READ}}},
    {"mprotect", {SYS_mprotect, {any_address, any_size, read_write}}},
    {"mprotect of code", {SYS_mprotect, {any_address, any_size, read_write | PROT_EXEC}}, true},
    {"mprotect of code", {SYS_mprotect, {any_address, any_size, read_execute}}, true},
    {"brk", {SYS_brk}, true},
    {"madvise", {SYS_madvise, {any_address, any_size, MADV_WIPEONFORK}}},
    {"madvise", {SYS_madvise, {any_address, any_size, MADV_DONTNEED}}},
    {"madvise", {SYS_madvise, {any_address, any_size, MADV_DONTDUMP}}, true},
    {"munlock", {SYS_munlock, {any_address, any_size}}, true},
    {"memfd_create", {SYS_memfd_create, {any_address, MFD_CLOEXEC}}},
    {"memfd_create", {SYS_memfd_create, {any_address, MFD_CLOEXEC | MFD_ALLOW_SEALING}}},
    {"openat", {SYS_openat, {here, any_address, O_WRONLY | O_CLOEXEC}}, true},
    {"read", {SYS_read, {any_fd, any_address, any_size}}},
    {"pread64", {SYS_pread64, {any_fd, any_address, any_size}}},
    {"newfstatat", {SYS_newfstatat, {any_fd, any_address, any_address, AT_EMPTY_PATH}}},
    {"fstat", {SYS_fstat, {any_fd, any_address}}, true},
    {"stat", {SYS_stat, {any_address, any_address}}, true},
    {"close", {SYS_close, {any_fd}}},
    {"getcwd", {SYS_getcwd, {any_address, any_size}}, true},
    {"getppid", {SYS_getppid}, true},
    {"gettid", {SYS_gettid}},
    {"tgkill", {SYS_tgkill}, true},
    {"sched_yield", {SYS_sched_yield}, true},
    {"sigaltstack", {SYS_sigaltstack, {0, any_address}}, true},
    {"rt_sigprocmask", {SYS_rt_sigprocmask, {SIG_SETMASK, any_address, any_address, 8}}},
    {"rt_sigprocmask", {SYS_rt_sigprocmask, {~0ULL, any_address, 0, 8}}},
    {"futex", {SYS_futex, {any_address, FUTEX_WAIT, 1, any_address}}},
    {"futex", {SYS_futex, {any_address, FUTEX_WAKE, 1}}},
};

uint32_t calculate(uint16_t operation, uint32_t left, uint32_t right) {
  switch (operation) {
    case BPF_ADD: return left + right;
    case BPF_SUB: return left - right;
    case BPF_MUL: return left * right;
    case BPF_DIV: return left / right;
    case BPF_OR: return left | right;
    case BPF_AND: return left & right;
    case BPF_XOR: return left ^ right;
    case BPF_LSH: return left << (right & 31);
    case BPF_RSH: return left >> (right & 31);
    default: return -left;
  }
}

bool compare(uint16_t operation, uint32_t left, uint32_t right) {
  switch (operation) {
    case BPF_JEQ: return left == right;
    case BPF_JGT: return left > right;
    case BPF_JGE: return left >= right;
    default: return (left & right) != 0;
  }
}

// None if they may not be read.
std::optional<std::vector<std::string>> filters_of(pid_t thread) {
  std::vector<std::string> filters;
  for (;;) {
    const long length = ptrace(PTRACE_SECCOMP_GET_FILTER, thread, filters.size(), nullptr);
    if (length < 0) return errno == ENOENT ? std::optional(filters) : std::nullopt;
    std::string bytes(length * sizeof(sock_filter), '\0');
    ptrace(PTRACE_SECCOMP_GET_FILTER, thread, filters.size(), bytes.data());
    filters.push_back(std::move(bytes));
  }
}

void check_filter(const Target& target, const std::string& bytes) {
  std::vector<sock_filter> program(bytes.size() / sizeof(sock_filter));
  memcpy(program.data(), bytes.data(), bytes.size());
  std::string failing;
  for (const auto& [name, call, may_fail] : needed_calls) {
    seccomp_data data{static_cast<int>(call.number), seccomp_architecture, any_address, {}};
    std::ranges::copy(call.arguments, data.args);
    const uint32_t action = run_filter(program, data) & SECCOMP_RET_ACTION_FULL;
    if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG || action == SECCOMP_RET_USER_NOTIF) continue;
    if (action != SECCOMP_RET_ERRNO && action != SECCOMP_RET_TRACE) {
      target.refuse("Seccomp", fmt::format("its seccomp filter would kill it when the agent calls {}; start it without "
                                           "the filter, or with one that allows that",
                                           name));
    }
    if (!may_fail && failing.empty()) failing = name;
  }
  if (!failing.empty())
    target.refuse("Seccomp", fmt::format("its seccomp filter forbids {}, which the agent needs", failing));
}

// As in a container, whose filter the runner itself lives under.
bool has_only_our_filters(pid_t thread) {
  const std::string count = status_field(thread, "Seccomp_filters");
  return !count.empty() && count == status_field(getpid(), "Seccomp_filters") &&
         namespace_of(thread, "mnt") == namespace_of(getpid(), "mnt");
}

}  // namespace

uint32_t run_filter(std::span<const sock_filter> program, const seccomp_data& call) {
  std::array<uint32_t, sizeof call / sizeof(uint32_t)> words{};
  memcpy(words.data(), &call, sizeof call);
  std::array<uint32_t, BPF_MEMWORDS> cells{};
  uint32_t a = 0;
  uint32_t x = 0;
  for (size_t next = 0; next < program.size();) {
    const auto [code, if_true, if_false, k] = program[next++];
    const uint32_t operand = BPF_SRC(code) == BPF_X ? x : k;
    switch (BPF_CLASS(code)) {
      case BPF_LD:
      case BPF_LDX:
        (BPF_CLASS(code) == BPF_LD ? a : x) = BPF_MODE(code) == BPF_ABS   ? words.at(k / sizeof(uint32_t))
                                              : BPF_MODE(code) == BPF_MEM ? cells.at(k)
                                              : BPF_MODE(code) == BPF_LEN ? sizeof call
                                                                          : k;
        break;
      case BPF_ST: cells.at(k) = a; break;
      case BPF_STX: cells.at(k) = x; break;
      case BPF_ALU:
        if (BPF_OP(code) == BPF_DIV && operand == 0) return SECCOMP_RET_KILL_THREAD;
        a = calculate(BPF_OP(code), a, operand);
        break;
      case BPF_JMP: next += BPF_OP(code) == BPF_JA ? k : compare(BPF_OP(code), a, operand) ? if_true : if_false; break;
      case BPF_RET: return BPF_RVAL(code) == BPF_A ? a : k;
      default: BPF_MISCOP(code) == BPF_TAX ? x = a : a = x;
    }
  }
  return SECCOMP_RET_KILL_THREAD;
}

bool SeccompCheck::is_confined(pid_t thread) {
  return proc::number(status_field(thread, "Seccomp")) != SECCOMP_MODE_DISABLED;
}

void SeccompCheck::check(pid_t thread) {
  if (const auto filters = filters_of(thread)) {
    for (const std::string& filter : *filters) {
      if (!harmless_.contains(filter)) check_filter(target_, filter);
      harmless_.insert(filter);
    }
    return;
  }
  const uint64_t mode = proc::number(status_field(thread, "Seccomp"));
  if (mode == SECCOMP_MODE_STRICT) {
    target_.refuse("Seccomp", "it runs in strict seccomp mode, which would kill it for loading the agent");
  }
  if (mode != SECCOMP_MODE_DISABLED && !trust_unread_ && !has_only_our_filters(thread)) {
    target_.refuse("Seccomp",
                   "it has a seccomp filter that might kill it for loading the agent, and reading the filter takes "
                   "CAP_SYS_ADMIN outside any sandbox; run tinyprof-run with sudo, or give --trust-seccomp if you know "
                   "that the filter kills for no ordinary call");
  }
}

}  // namespace tinyprof::runner::attach
