#include "runner/supervise/held_child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstring>

#include "runner/base/exit_status.h"
#include "shared/base/error.h"
#include "shared/base/file.h"

namespace tinyprof::runner {
namespace {

// A launch travels as its length, then strings that end in NUL: the two files, and the environment.
std::string encode(const Launch& launch) {
  std::string message(sizeof(size_t), '\0');
  message += launch.stdout_file.native() + '\0' + launch.stderr_file.native() + '\0';
  for (const std::string& entry : launch.environment) message += entry + '\0';
  const size_t length = message.size() - sizeof length;
  std::memcpy(message.data(), &length, sizeof length);
  return message;
}

bool receive(int socket, void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = read(socket, static_cast<char*>(data) + done, size - done);
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

bool append_to(const char* file, int stream) {
  if (*file == '\0') return true;
  const Fd opened(open(file, O_WRONLY | O_APPEND | O_CLOEXEC));
  return opened && dup2(opened.get(), stream) >= 0;
}

[[noreturn]] void wait_and_exec(int socket, const InheritedState& inherited, Command command, Streams streams) {
  size_t length = 0;
  if (!receive(socket, &length, sizeof length)) _exit(exit_runner_failed);
  std::string message(length, '\0');
  if (!receive(socket, message.data(), length)) _exit(exit_runner_failed);

  std::vector<char*> strings;
  for (size_t at = 0; at < length; at += std::strlen(&message[at]) + 1) strings.push_back(&message[at]);
  strings.push_back(nullptr);
  const std::vector<char*> argv = pointers_to(command.argv);

  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (streams[fd] >= 0) dup2(streams[fd], fd);
  }
  if (append_to(strings[0], STDOUT_FILENO) && append_to(strings[1], STDERR_FILENO) &&
      (command.cwd.empty() || chdir(command.cwd.c_str()) == 0)) {
    environ = &strings[2];  // execvp searches the PATH of `environ`.
    inherited.restore_signals();
    execvp(argv[0], argv.data());
  }
  const int error = errno;
  send(socket, &error, sizeof error, MSG_NOSIGNAL);
  _exit(exit_not_found);
}

}  // namespace

HeldChild::HeldChild(const InheritedState& inherited, const Command& command, Streams streams) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_errno("SpawnFailed", "cannot make a socket");
  }
  socket_ = Fd(ends[0]);
  const Fd childs_end(ends[1]);
  pid_ = fork();
  if (pid_ < 0) throw_errno("SpawnFailed", "cannot make a process");
  if (pid_ == 0) {
    close(socket_.release());
    wait_and_exec(childs_end.get(), inherited, command, streams);
  }
  setpgid(pid_, pid_);
}

HeldChild::~HeldChild() {
  if (!socket_) return;
  shutdown(socket_.get(), SHUT_RDWR);
  waitpid(pid_, nullptr, 0);
}

int HeldChild::release(const Launch& launch) {
  write_all(socket_.get(), encode(launch), "the command's process");
  // The exec closes the child's end. A Ctrl-Z that comes just before it must not leave both sides waiting.
  constexpr int poll_ms = 250;
  pollfd answer{socket_.get(), POLLIN, 0};
  while (poll(&answer, 1, poll_ms) == 0) {
    siginfo_t stop{};
    if (waitid(P_PID, pid_, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid != 0) kill(pid_, SIGCONT);
  }
  int error = 0;
  if (receive(socket_.get(), &error, sizeof error)) waitpid(pid_, nullptr, 0);
  socket_ = Fd();
  return error;
}

}  // namespace tinyprof::runner
