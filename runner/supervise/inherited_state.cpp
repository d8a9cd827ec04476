#include "runner/supervise/inherited_state.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/fd.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

bool is_pipe(int fd) {
  struct stat status = {};
  return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

bool is_alone_in_job() {
  if (is_pipe(STDIN_FILENO) || is_pipe(STDOUT_FILENO) || is_pipe(STDERR_FILENO)) return false;
  // A script gives what it starts in the background no standard input, and may go on reading the terminal.
  return getpgrp() == getpid() || isatty(STDIN_FILENO) != 0;
}

}  // namespace

void occupy_standard_descriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);  // The lowest free number is `fd`.
  }
}

InheritedState::InheritedState() : alone_(is_alone_in_job()) {
  sigfillset(&blocked_);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&blocked_, fault);
  pthread_sigmask(SIG_BLOCK, &blocked_, &original_mask_);
  // While SIGCHLD is ignored, the kernel throws exit statuses away.
  const struct sigaction by_default = {};
  sigaction(SIGCHLD, &by_default, &original_on_child_);
}

void InheritedState::restore_signals() const {
  sigaction(SIGCHLD, &original_on_child_, nullptr);
  pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr);
}

void InheritedState::release_descriptors() const {
  const Fd nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : proc::descriptors_of(getpid()).value_or(std::vector<int>())) {
    const bool inherited = fcntl(fd, F_GETFD) == 0;  // The runner's own all close on exec.
    if (!inherited || fd == STDERR_FILENO) continue;
    if (fd < STDERR_FILENO) {
      dup2(nothing.get(), fd);
    } else {
      close(fd);
    }
  }
}

}  // namespace tinyprof::runner
