// Downloads debug files through libdebuginfod, or from the tarball through debuginfod-find.
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "shared/base/bundle.h"
#include "shared/base/error.h"
#include "shared/base/fd.h"
#include "shared/symbols/debug_files.h"

namespace tinyprof::symbols {
namespace {

// Loaded on request: linking it would make every start pay for libcurl and its thirty libraries.
template <class Function>
Function* client_function(const char* name) {
  static void* const library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) throw Error("DebuginfodUnavailable", "--debuginfod needs the package libdebuginfod1");
  return reinterpret_cast<Function*>(function);
}

// Runs this machine's debuginfod-find. The runner counts each descendant as the command's. So the downloads are started
// by a shell that is orphaned at once, and ends when this goes. Make it before the process becomes a subreaper.
class DebuginfodFind {
 public:
  // Throws Error if there is no such program.
  DebuginfodFind();

  // Empty if no server has the file. The id is in hex.
  std::filesystem::path fetch(const std::string& build_id);

 private:
  std::string read_line();

  std::mutex mutex_;
  Fd shell_;
};

// Answers each build id with one line. A background job's standard input is /dev/null, hence descriptor 3.
constexpr char fetch_loop[] = R"sh(command -v debuginfod-find || exit
exec 3<&0
while read -r id <&3; do printf '%s\n' "$(debuginfod-find debuginfo "$id")"; done &)sh";

DebuginfodFind::DebuginfodFind() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_errno("DebuginfodUnavailable", "cannot make a socket");
  }
  shell_ = Fd(ends[0]);
  Fd shells_end(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, shells_end.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, shells_end.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);  // Names are still wanted after a Ctrl-C.
  const std::array<const char*, 4> argv{"sh", "-c", fetch_loop, nullptr};
  pid_t pid = 0;
  if (posix_spawn(&pid, "/bin/sh", &actions, &attributes, const_cast<char* const*>(argv.data()), environ) == 0) {
    waitpid(pid, nullptr, 0);
  }
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  shells_end = Fd();

  if (read_line().empty()) {
    throw Error("DebuginfodUnavailable",
                "--debuginfod needs the program debuginfod-find, from the package debuginfod or "
                "elfutils-debuginfod-client: the tarball has its own libc, so it cannot load this machine's library");
  }
}

std::filesystem::path DebuginfodFind::fetch(const std::string& build_id) {
  const std::lock_guard lock(mutex_);
  const std::string request = build_id + "\n";
  if (TEMP_FAILURE_RETRY(send(shell_.get(), request.data(), request.size(), MSG_NOSIGNAL)) < 0) return {};
  return read_line();
}

std::string DebuginfodFind::read_line() {
  std::string line;
  for (char letter = 0; TEMP_FAILURE_RETRY(read(shell_.get(), &letter, 1)) == 1 && letter != '\n';) line += letter;
  return line;
}

DebuginfodFind& client_program() {
  static DebuginfodFind program;
  return program;
}

}  // namespace

void require_debuginfod() {
  if (bundled_folder()) {
    client_program();
  } else {
    client_function<void*()>("debuginfod_begin");
  }
  const char* servers = secure_getenv("DEBUGINFOD_URLS");
  if (servers == nullptr || *servers == '\0') {
    throw Error("DebuginfodUnavailable", "--debuginfod needs a server in DEBUGINFOD_URLS");
  }
}

std::filesystem::path fetch_debug_file(const std::string& build_id) {
  if (bundled_folder()) return client_program().fetch(build_id);
  const std::unique_ptr<void, void (*)(void*)> client(client_function<void*()>("debuginfod_begin")(),
                                                      client_function<void(void*)>("debuginfod_end"));
  if (!client) return {};
  const auto find = client_function<int(void*, const char*, int, char**)>("debuginfod_find_debuginfo");
  char* path = nullptr;
  const Fd file(find(client.get(), build_id.c_str(), 0, &path));  // Length 0: the id is in hex.
  const std::unique_ptr<char, decltype(&std::free)> owner(path, &std::free);
  return file && path != nullptr ? path : "";
}

}  // namespace tinyprof::symbols
