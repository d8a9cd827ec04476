#include "agent/standalone.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <climits>
#include <cstring>

#include "agent/connection.h"
#include "agent/link/elf_image.h"
#include "agent/text.h"
#include "shared/channel/launch.h"

namespace tinyprof::agent {
namespace {

char runner[PATH_MAX];

// The agent is PREFIX/lib/tinyprof/libtinyprof.so, perhaps behind a link.
void find_runner() {
  const long agent = sys(SYS_openat, AT_FDCWD, agent_map()->l_name, O_PATH | O_CLOEXEC);
  char link[48];
  TextBuffer{link} << "/proc/self/fd/" << static_cast<uint64_t>(agent);
  if (sys(SYS_readlink, link, runner, sizeof runner - 1) < 0) TextBuffer{runner} << agent_map()->l_name;
  sys(SYS_close, agent);
  const auto folder = static_cast<size_t>(channel::base_name(runner) - runner);
  TextBuffer(runner + folder, sizeof runner - folder) << "../../bin/tinyprof-run";
}

// In a copy of the process, which may change the environment in place.
[[noreturn]] void become_collector(long reply, uint64_t pid, const char* output, char* const* environment) {
  sys(SYS_setsid);
  if (reply == STDOUT_FILENO) sys(SYS_fcntl, reply, F_SETFD, 0);
  sys(SYS_dup2, reply, STDOUT_FILENO);
  for (char* const* entry = environment; *entry != nullptr; ++entry) {
    if (channel::starts_with(*entry, channel::preload_variable)) (*entry)[sizeof channel::preload_variable - 1] = '\0';
  }
  char number[24];
  TextBuffer{number} << pid;
  const char* argv[] = {runner, "--collect-for", number, "-o", output, nullptr};
  sys(SYS_execve, runner, argv, environment);
  for (const char* piece : {"tinyprof: nothing is recorded: cannot run ", static_cast<const char*>(runner), "\n"}) {
    sys(SYS_write, STDERR_FILENO, piece, strlen(piece));
  }
  for (;;) sys(SYS_exit_group, 1);
}

}  // namespace

bool start_own_collector(const char* output, char* const* environment) {
  find_runner();
  int pipe[2];
  if (sys(SYS_pipe2, pipe, O_CLOEXEC) < 0) return false;
  const uint64_t pid = sys(SYS_getpid);
  // With no exit signal, the program never hears of the process in between.
  const long middle = sys(SYS_clone, 0, 0);
  if (middle == 0) {
    if (sys(SYS_clone, 0, 0) == 0) become_collector(pipe[1], pid, output, environment);
    sys(SYS_exit_group, 0);
  }
  sys(SYS_close, pipe[1]);
  if (middle > 0) sys(SYS_wait4, middle, 0, __WALL, 0);
  char session[sizeof connection.session_entry] = {};
  const long length = sys(SYS_read, pipe[0], session, sizeof session - 1);
  sys(SYS_close, pipe[0]);
  return length > 0 && channel::starts_with(session, channel::session_variable) && connect_to(session);
}

}  // namespace tinyprof::agent
