#include "runner/attach/seccomp.h"

#include <fmt/core.h>
#include <sys/ptrace.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "shared/proc/fields.h"
#include "shared/proc/namespaces.h"
#include "shared/proc/process.h"
#include "shared/syscalls/seccomp_filter.h"

namespace tinyprof::runner::attach {
namespace {

using syscalls::FilterOutcome;
using syscalls::SyscallShape;
using syscalls::varies;

constexpr uint64_t load_flags = MAP_PRIVATE | MAP_DENYWRITE;

// What a borrowed thread and its dlopen ask of the kernel, besides calls that the agent needs too.
constexpr SyscallShape loaders_calls[] = {
    {"rt_sigreturn", SYS_rt_sigreturn, syscalls::to_attach, {}},
    {"memfd_create", SYS_memfd_create, syscalls::to_attach, {varies, MFD_CLOEXEC}},
    {"read", SYS_read, syscalls::to_attach, {varies, varies, varies}},
    {"newfstatat", SYS_newfstatat, syscalls::to_attach, {varies, varies, varies, AT_EMPTY_PATH}},
    {"fstat", SYS_fstat, syscalls::dispensable, {varies, varies}},
    {"brk", SYS_brk, syscalls::dispensable, {varies}},
    {"mmap", SYS_mmap, syscalls::to_attach, {0, varies, PROT_READ, load_flags, varies}},
    {"mmap of code",
     SYS_mmap,
     syscalls::to_attach,
     {varies, varies, PROT_READ | PROT_EXEC, load_flags | MAP_FIXED, varies, varies}},
};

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

// The agent avoids a call that it can do without. The loader does not, so its calls must not be fatal.
syscalls::SyscallSet check_filter(const Target& target, const std::string& bytes) {
  std::vector<sock_filter> program(bytes.size() / sizeof(sock_filter));
  memcpy(program.data(), bytes.data(), bytes.size());
  std::vector<SyscallShape> calls(std::begin(loaders_calls), std::end(loaders_calls));
  for (const SyscallShape& call : syscalls::agent_syscalls) {
    if ((call.need & syscalls::to_attach) != 0) calls.push_back(call);
  }
  std::string failing;
  for (const SyscallShape& call : calls) {
    const FilterOutcome outcome = syscalls::FilterEvaluator(program, call).outcome();
    if (outcome == FilterOutcome::kills) {
      target.refuse("Seccomp", fmt::format("its seccomp filter would kill it when the agent calls {}; start it without "
                                           "the filter, or with one that allows that",
                                           call.name));
    }
    if (outcome == FilterOutcome::fails && call.need != syscalls::dispensable && failing.empty()) failing = call.name;
  }
  if (!failing.empty())
    target.refuse("Seccomp", fmt::format("its seccomp filter forbids {}, which the agent needs", failing));
  return syscalls::calls_forbidden_by(program);
}

// As in a container, whose filter the runner itself lives under.
bool has_only_our_filters(pid_t thread) {
  const std::string count = proc::status_field(thread, "Seccomp_filters");
  return !count.empty() && count == proc::status_field(getpid(), "Seccomp_filters") &&
         proc::namespace_of(thread, "mnt") == proc::namespace_of(getpid(), "mnt");
}

}  // namespace

bool SeccompCheck::is_confined(pid_t thread) {
  return proc::number(proc::status_field(thread, "Seccomp")) != SECCOMP_MODE_DISABLED;
}

void SeccompCheck::check(pid_t thread) {
  const auto filters = filters_of(thread);
  fewest_read_ = std::min<uint64_t>(fewest_read_.value_or(UINT64_MAX), filters ? filters->size() : 0);
  if (filters) {
    for (const std::string& filter : *filters) {
      if (!harmless_.contains(filter)) forbidden_ |= check_filter(target_, filter);
      harmless_.insert(filter);
    }
    return;
  }
  const uint64_t mode = proc::number(proc::status_field(thread, "Seccomp"));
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
