#include "agent/entry/standalone.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <climits>
#include <cstring>

#include "agent/base/seccomp.h"
#include "agent/elf/elf_image.h"
#include "agent/transport/connection.h"

namespace tinyprof::agent {
namespace {

char runner[PATH_MAX];

// The agent is PREFIX/lib/tinyprof/libtinyprof.so, perhaps behind a link.
void find_runner() {
  const long agent = guarded_syscall<Syscall::open_to_read>(agent_map()->l_name);
  char link[48];
  TextBuffer{link} << "/proc/self/fd/" << static_cast<uint64_t>(agent);
  if (guarded_syscall<Syscall::read_link>(link, runner, sizeof runner - 1) < 0)
    TextBuffer{runner} << agent_map()->l_name;
  guarded_syscall<Syscall::close>(agent);
  const auto folder = static_cast<size_t>(base_name(runner) - runner);
  TextBuffer(runner + folder, sizeof runner - folder) << "../../bin/tinyprof-run";
}

// Any practical seccomp filter allows write, so this does not check.
bool give_up(std::initializer_list<const char*> cause) {
  const auto say = [](const char* text) { raw_syscall(SYS_write, STDERR_FILENO, text, strlen(text)); };
  say("tinyprof: nothing is recorded: ");
  for (const char* piece : cause) say(piece);
  say("\n");
  return false;
}

// The next two run in copies of the process, where a seccomp filter cannot harm the program.
[[noreturn]] void become_collector(long reply, uint64_t pid, const char* output, char* const* environment) {
  raw_syscall(SYS_setsid);
  if (reply == STDOUT_FILENO) raw_syscall(SYS_fcntl, reply, F_SETFD, 0);
  raw_syscall(SYS_dup2, reply, STDOUT_FILENO);
  for (char* const* entry = environment; *entry != nullptr; ++entry) {
    if (starts_with(*entry, protocol::preload_variable)) (*entry)[sizeof protocol::preload_variable - 1] = '\0';
  }
  char number[24];
  TextBuffer{number} << pid;
  const char* argv[] = {runner, "--collect-for", number, "-o", output, nullptr};
  raw_syscall(SYS_execve, runner, argv, environment);
  give_up({"cannot run ", runner});
  for (;;) raw_syscall(SYS_exit_group, 1);
}

// An orphan goes to the first process of its pid namespace. If that is the program, the collector must not become one,
// or the program's `wait` would wait for it. This process has no exit signal, so `wait` does not see it.
void keep_collector_as_child() {
  raw_syscall(SYS_setsid);
  raw_syscall(SYS_prctl, PR_SET_NAME, "tinyprof-parent");
  constexpr int usual_descriptors = 1024;
  if (raw_syscall(SYS_close_range, 0, ~0U, 0) != 0) {
    for (int fd = 0; fd < usual_descriptors; ++fd) raw_syscall(SYS_close, fd);
  }
  raw_syscall(SYS_wait4, -1, 0, __WALL, 0);
}

}  // namespace

bool start_own_collector(const char* output, char* const* environment) {
  if (!syscalls::can_start_without(forbidden_calls()) || !may_call(Syscall::pipe, Syscall::clone, Syscall::wait)) {
    return give_up(
        {"the program's seccomp filter might kill it for the agent's system calls. If the filter lets it "
         "start programs, set ",
         trust_variable, "1"});
  }
  if (children_leave_pid_namespace())
    return give_up({"the collector would take the place of the program's first child in a new pid namespace"});
  find_runner();
  int pipe[2];
  if (guarded_syscall<Syscall::pipe>(pipe) < 0) return give_up({"the program has no descriptor to spare"});
  const SignalsBlocked blocked;
  const long pid = guarded_syscall<Syscall::get_pid>();
  // A subreaper, too, would be handed the orphan.
  int subreaper = 0;
  guarded_syscall<Syscall::get_subreaper>(&subreaper);
  if (subreaper != 0) guarded_syscall<Syscall::set_subreaper>(0);
  const long middle = guarded_syscall<Syscall::clone>();
  if (middle == 0) {
    if (raw_syscall(SYS_clone, 0, 0) == 0) become_collector(pipe[1], pid, output, environment);
    if (pid == 1) keep_collector_as_child();
    raw_syscall(SYS_exit_group, 0);
  }
  guarded_syscall<Syscall::close>(pipe[1]);
  if (middle > 0 && pid != 1) guarded_syscall<Syscall::wait>(middle, 0);
  if (subreaper != 0) guarded_syscall<Syscall::set_subreaper>(1);
  char entry[protocol::Session::max_entry_bytes] = {};
  const long length = guarded_syscall<Syscall::read>(pipe[0], entry, sizeof entry - 1);
  guarded_syscall<Syscall::close>(pipe[0]);
  if (middle < 0) return give_up({"the program may start no more processes"});
  return length > 0 && starts_with(entry, protocol::session_variable) && connect_to(protocol::Session::parse(entry));
}

}  // namespace tinyprof::agent
