// exec, _exit and wait: carries the agent into every new image, and tells the collector how processes end.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/connection.h"
#include "agent/hooks/system_calls.h"
#include "agent/hooks/table.h"
#include "agent/image.h"
#include "agent/lane.h"
#include "shared/channel/launch.h"

namespace tinyprof::agent {
namespace {

using channel::Obstacle;
using channel::Topic;

uint64_t own_pid() { return sys(SYS_getpid); }

struct Exec {
  int directory;
  const char* path;
  char* const* argv;
  long& environment;
};

// Tells the collector of the exec, and changes its environment. False if there is nothing to take back should it fail.
bool prepare(const Exec& exec) {
  // A search of PATH tries many files that are not there. This also keeps a bad pointer from being read.
  const long found = sys(SYS_faccessat, exec.directory, exec.path, F_OK);
  if (found == -EFAULT || (found == -ENOENT && *exec.path != '\0')) return false;
  auto* const* original = reinterpret_cast<char* const*>(exec.environment);
  // The variable is there if a runner inside this run has made its own session, or if the agent left it for Go.
  char* const* session = channel::find_entry(original, channel::session_variable);
  const EnteredLane lane;
  if (!lane || !collector_is_alive(*connection.control)) return false;

  // An attach has no session to hand on: the next program could never be rid of a preloaded agent.
  const bool attached = connection.session_entry[0] == '\0';
  Obstacle obstacle = attached ? Obstacle::not_followed : channel::obstacle_of(exec.directory, exec.path);
  // After chroot or a change of user, the loader would complain on the program's standard error.
  if (obstacle == Obstacle::none && sys(SYS_access, connection.settings.agent_path, R_OK) != 0) {
    obstacle = Obstacle::agent_unreachable;
  }
  if (session == nullptr && channel::takes_variables(obstacle)) {
    const channel::AgentEnvironment environment(original, connection.session_entry, connection.settings.agent_path);
    if (void* memory = lane->scratch(environment.bytes())) {
      exec.environment = reinterpret_cast<long>(environment.build(memory));
    }
  }
  lane->send({Topic::exec, 0, {own_pid(), static_cast<uint64_t>(sys(SYS_getppid)), static_cast<uint64_t>(obstacle)}},
             {exec.path, working_folder(lane->text(), PATH_MAX)}, exec.argv);
  lane->await_collector();
  return true;
}

void child_ended(long pid, int exit_code) {
  if (const EnteredLane lane; lane) {
    lane->send({Topic::child_ended, 0, {static_cast<uint64_t>(pid), static_cast<uint64_t>(exit_code)}});
  }
}

constexpr int signal_base = 128;

// For the calls that fill in a status, which the caller may not have asked for.
template <class Real>
pid_t wait_with(int* wanted_status, Real real_call) {
  started_mode();
  int own_status = 0;
  int* status = wanted_status != nullptr ? wanted_status : &own_status;
  const pid_t pid = real_call(status);
  if (pid > 0 && WIFEXITED(*status)) child_ended(pid, WEXITSTATUS(*status));
  if (pid > 0 && WIFSIGNALED(*status)) child_ended(pid, signal_base + WTERMSIG(*status));
  return pid;
}

}  // namespace

// The lane is left before the call: a vfork child that succeeds never comes back to leave it.
long execute(long number, Arguments arguments) {
  auto& [a, b, c, d, e, f] = arguments.values;
  const long original_c = c;
  const long original_d = d;
  const bool announced =
      number == SYS_execve
          ? prepare({AT_FDCWD, reinterpret_cast<const char*>(a), reinterpret_cast<char* const*>(b), c})
          : prepare({static_cast<int>(a), reinterpret_cast<const char*>(b), reinterpret_cast<char* const*>(c), d});
  long result = sys(number, a, b, c, d, e);
  // Our variables must not be what takes the environment over the kernel's limit.
  if (result == -E2BIG) result = sys(number, a, b, original_c, original_d, e);
  if (announced) {
    if (const EnteredLane lane; lane) lane->send({Topic::exec_failed, 0, {own_pid()}});
  }
  return result;
}

void end_process(int status) {
  if (const EnteredLane lane; lane) {
    lane->send({Topic::exit, 0, {own_pid(), static_cast<uint64_t>(status & 0xff)}});
    // The collector takes its last look at the process, unless this is only a vfork child of it.
    if (sys(SYS_getpid) == image.pid) lane->await_collector();
  }
  for (;;) sys(SYS_exit_group, status);
}

extern "C" {

long hook_execve(long path, long argv, long environment) {
  return libc_result(execute(SYS_execve, {{path, argv, environment}}));
}

long hook_execveat(long directory, long path, long argv, long environment, long flags) {
  return libc_result(execute(SYS_execveat, {{directory, path, argv, environment, flags}}));
}

long hook_fexecve(int fd, long argv, long environment) {
  if (fd < 0 || argv == 0 || environment == 0) return libc_result(-EINVAL);
  return hook_execveat(fd, reinterpret_cast<long>(""), argv, environment, AT_EMPTY_PATH);
}

void hook_exit(int status) { end_process(status); }

pid_t hook_wait(int* status) {
  return wait_with(status, [](int* into) { return next<pid_t(int*)>(Hook::wait)(into); });
}

pid_t hook_waitpid(pid_t pid, int* status, int options) {
  return wait_with(status, [=](int* into) { return next<pid_t(pid_t, int*, int)>(Hook::waitpid)(pid, into, options); });
}

pid_t hook_wait3(int* status, int options, rusage* usage) {
  return wait_with(status,
                   [=](int* into) { return next<pid_t(int*, int, rusage*)>(Hook::wait3)(into, options, usage); });
}

pid_t hook_wait4(pid_t pid, int* status, int options, rusage* usage) {
  return wait_with(status, [=](int* into) {
    return next<pid_t(pid_t, int*, int, rusage*)>(Hook::wait4)(pid, into, options, usage);
  });
}

int hook_waitid(idtype_t type, id_t id, siginfo_t* info, int options) {
  started_mode();
  const int result = next<int(idtype_t, id_t, siginfo_t*, int)>(Hook::waitid)(type, id, info, options);
  if (result != 0 || info == nullptr || info->si_pid == 0) return result;
  if (info->si_code == CLD_EXITED) child_ended(info->si_pid, info->si_status);
  if (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED)
    child_ended(info->si_pid, signal_base + info->si_status);
  return result;
}

}  // extern "C"

TINYPROF_WAIT_HOOKS(TINYPROF_EXPORT)

}  // namespace tinyprof::agent
