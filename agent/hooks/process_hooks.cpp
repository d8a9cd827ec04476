// exec, _exit and wait: carries the agent into every new image, and tells the collector how processes end.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "agent/base/image.h"
#include "agent/base/readable.h"
#include "agent/base/seccomp.h"
#include "agent/hooks/scan_hooks.h"
#include "agent/hooks/system_calls.h"
#include "agent/providers/hook_table.h"
#include "agent/transport/connection.h"
#include "agent/transport/thread_writer.h"
#include "agent/transport/writer_memory.h"
#include "shared/protocol/launch.h"

namespace tinyprof::agent {
namespace {

using protocol::BlindSpot;
using protocol::ExecRequest;
using protocol::Topic;

// The kernel answers a bad pointer with EFAULT, where reading it here would crash the program.
class PointerCheck {
 public:
  bool text(const char* text) {
    for (;; ++text) {
      if (!byte(text)) return false;
      if (*text == '\0') return true;
    }
  }

  // The kernel takes null for an empty list.
  bool list(char* const* entry) {
    for (; entry != nullptr; ++entry) {
      if (!byte(entry) || !byte(reinterpret_cast<const char*>(entry + 1) - 1)) return false;
      if (*entry == nullptr) break;
      if (!text(*entry)) return false;
    }
    return true;
  }

 private:
  bool byte(const void* address) {
    const uint64_t page = arch::page_floor(reinterpret_cast<uint64_t>(address));
    uint64_t& known = readable_[page / arch::page_size % std::size(readable_)];
    if (page == 0 || (page != known && !is_readable(page))) return false;
    known = page;
    return true;
  }

  uint64_t readable_[8] = {};
};

void announce(ThreadWriter& writer, const ExecRequest& exec, BlindSpot blind_spot) {
  writer.send(protocol::ExecMessage{.pid = current_pid(), .parent_pid = parent_pid(), .blind_spot = blind_spot},
              {exec.path, working_folder(writer.text(), PATH_MAX)}, exec.argv);
  writer.await_collector();
}

// An attached process may have a root folder of its own, with anything at that path.
bool finds_same_agent() {
  struct stat file = {};
  return guarded_syscall<Syscall::stat>(connection.settings.agent_path, &file) == 0 &&
         static_cast<uint64_t>(file.st_size) == connection.settings.agent_bytes;
}

BlindSpot blind_spot_of_exec(const ExecRequest& exec) {
  const BlindSpot blind_spot = protocol::blind_spot_of(exec, connection.settings.agent_path, forbidden_calls());
  if (blind_spot == BlindSpot::none && connection.settings.attached && !finds_same_agent())
    return BlindSpot::agent_unreachable;
  // With the user's own variables the agent is loaded in any case, and would begin a second recording.
  const bool comes_anyway = *protocol::value_of(exec.environment, protocol::output_variable) != '\0';
  return comes_anyway && protocol::hides_heap(blind_spot) ? BlindSpot::none : blind_spot;
}

// The launch's environment with our variables, or without them. Null if there is no memory for it.
char* const* environment_for(const ExecRequest& exec, bool with_agent, ThreadWriter& writer) {
  // They are there if the agent has left them for Go, or if a runner inside this run has made a session of its own.
  char* const* entry = protocol::find_entry(exec.environment, protocol::session_variable);
  const uint64_t cookie = entry == nullptr ? 0 : protocol::Session::parse(*entry).cookie;
  if (cookie != 0 ? cookie != connection.session.cookie : !with_agent) return exec.environment;
  protocol::Session session = connection.session;
  pass_filters_on(session);
  const protocol::ExecEnvironment environment(exec.environment, with_agent ? &session : nullptr,
                                              connection.settings.agent_path);
  void* memory = writer.scratch(environment.bytes());
  return memory == nullptr ? nullptr : environment.build(memory);
}

// Once a standalone recording has been stopped, each new program would find the user's variable and begin another.
void keep_from_recording_anew(ExecRequest& exec) {
  const bool was_stopped = connection.control != nullptr && connection.control->collector.load() == 0;
  if (!was_stopped || connection.settings.attached || !PointerCheck().list(exec.environment) ||
      protocol::find_entry(exec.environment, protocol::output_variable) == nullptr) {
    return;
  }
  char* const* end = exec.environment;
  while (*end != nullptr) ++end;
  const uint64_t bytes = (end - exec.environment) * sizeof(char*);
  auto** const entries = static_cast<char**>(self.writer != nullptr ? self.writer->scratch(bytes) : map_private(bytes));
  if (entries == nullptr) return;
  *std::remove_copy_if(exec.environment, end, entries,
                       [](const char* entry) { return starts_with(entry, protocol::output_variable); }) = nullptr;
  exec.environment = entries;
}

// Tells the collector of the exec, and adds our variables to its environment. Returns whether it was announced, in
// which case a failure must be announced too.
bool prepare(ExecRequest& exec) {
  keep_from_recording_anew(exec);
  if (!process.connected.load()) return false;
  PointerCheck readable;
  const bool has_path = readable.text(exec.path);
  // A search of PATH tries many files that are not there.
  if (has_path && *exec.path != '\0' && guarded_syscall<Syscall::test_path>(exec.directory, exec.path) == -ENOENT)
    return false;
  const bool has_argv = readable.list(exec.argv);
  const bool whole = has_path && has_argv && readable.list(exec.environment);
  if (!whole && may_call(Syscall::test_address)) return false;
  const ScopedWriter writer;
  if (!writer || !collector_is_alive(*connection.control)) return false;
  if (!whole) {
    announce(*writer, {exec.directory, has_path ? exec.path : "", has_argv ? exec.argv : nullptr}, BlindSpot::seccomp);
    return true;
  }

  BlindSpot blind_spot = blind_spot_of_exec(exec);
  // A static program would hand the variables on long after the detach.
  const bool with_agent =
      connection.settings.attached ? blind_spot == BlindSpot::none : protocol::takes_variables(blind_spot);
  if (char* const* environment = environment_for(exec, with_agent, *writer)) {
    exec.environment = environment;
  } else if (with_agent) {
    blind_spot = BlindSpot::no_room;
  }
  announce(*writer, exec, blind_spot);
  return true;
}

void child_ended(pid_t pid, int exit_code, int signal) {
  if (const ScopedWriter writer; writer)
    writer->send(protocol::StatusMessage{Topic::child_ended, pid, exit_code, signal});
}

// For the calls that fill in a status, which the caller may not have asked for.
template <class Real>
pid_t wait_with(int* wanted_status, Real real_call) {
  started_mode();
  int own_status = 0;
  int* status = wanted_status != nullptr ? wanted_status : &own_status;
  const pid_t pid = real_call(status);
  if (pid > 0 && WIFEXITED(*status)) child_ended(pid, WEXITSTATUS(*status), 0);
  if (pid > 0 && WIFSIGNALED(*status)) child_ended(pid, 0, WTERMSIG(*status));
  return pid;
}

}  // namespace

// The writer is left before the call: a vfork child that succeeds never comes back to leave it.
long execute(long number, Arguments arguments) {
  const bool at = number == SYS_execveat;
  long* const values = arguments.values + (at ? 1 : 0);
  const ExecRequest asked{at ? static_cast<int>(arguments.values[0]) : AT_FDCWD,
                          reinterpret_cast<const char*>(values[0]), reinterpret_cast<char* const*>(values[1]),
                          reinterpret_cast<char* const*>(values[2])};
  const auto exec_with = [&](char* const* environment) {
    values[2] = reinterpret_cast<long>(environment);
    const auto& [a, b, c, d, e, f] = arguments.values;
    return raw_syscall(number, a, b, c, d, e);
  };
  ExecRequest exec = asked;
  const bool announced = prepare(exec);
  long result = exec_with(exec.environment);
  // Our variables must not be what takes the environment over the kernel's limit.
  if (result == -E2BIG && exec.environment != asked.environment) {
    if (const ScopedWriter writer; writer) announce(*writer, asked, BlindSpot::no_room);
    result = exec_with(asked.environment);
  }
  if (announced) {
    if (const ScopedWriter writer; writer) writer->send(protocol::StatusMessage{Topic::exec_failed, current_pid()});
  }
  return result;
}

void end_process(int status) {
  std::optional<SignalsBlocked> blocked;
  if (const ScopedWriter writer; writer) {
    const pid_t pid = current_pid();
    // The collector takes its last look at the process, unless this is only a vfork child of it.
    const bool waits = pid == image.pid;
    protocol::StatusMessage message{Topic::exit, pid, status & 0xff};
    protocol::ExitFrame frame;
    if (waits && connection.settings.scan_at_exit && process.mode.load() == Mode::record) {
      blocked.emplace();  // A handler must not change the memory while it is scanned. Without us, none would run now.
      find_exit_frame(writer->unwinder(), frame);
      message.exit_frame = reinterpret_cast<uint64_t>(&frame);
    }
    writer->send(message);
    if (waits) {
      writer->await_collector();
      writer->await_scan();
    }
  }
  // As libc does where a filter makes the first call fail.
  for (;;) {
    raw_syscall(SYS_exit_group, status);
    raw_syscall(SYS_exit, status);
  }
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
  if (info->si_code == CLD_EXITED) child_ended(info->si_pid, info->si_status, 0);
  if (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED) child_ended(info->si_pid, 0, info->si_status);
  return result;
}

}  // extern "C"

TINYPROF_WAIT_HOOKS(TINYPROF_EXPORT)

}  // namespace tinyprof::agent
