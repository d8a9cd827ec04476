// Starts the agent in a process that was given it by LD_PRELOAD.
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "agent/connection.h"
#include "agent/hooks/file_hooks.h"
#include "agent/hooks/install.h"
#include "agent/image.h"
#include "agent/lane.h"
#include "agent/link/elf_image.h"
#include "agent/standalone.h"
#include "shared/channel/launch.h"

// Where the kernel put argc, argv and the environment. Unlike `environ`, it is set before any code of the program runs.
extern "C" void* __libc_stack_end;

namespace tinyprof::agent {

constinit Process process;
ForkGuard fork_guard;
constinit thread_local Thread self;

namespace {

using channel::find_entry;
using channel::Obstacle;

bool connect(char* const* environment) {
  if (char* const* session = find_entry(environment, channel::session_variable)) return connect_to(*session);
  char* const* output = find_entry(environment, output_variable);
  if (output == nullptr || (*output)[sizeof output_variable - 1] == '\0') return false;
  return start_own_collector(*output + sizeof output_variable - 1, environment);
}

// Moves the entry to the front and steps over it. Nothing moves towards the end of the array, where some programs
// look for the auxiliary vector.
void drop(char* const* entry) {
  auto** place = const_cast<char**>(entry);
  std::rotate(environ, place, place + 1);
  ++environ;
}

// Gives the program the environment that it would have had. The exec hook puts the variables back for its children.
void hide_variables() {
  char* const* session = find_entry(environ, channel::session_variable);
  if (session == nullptr) return;
  drop(session);
  char* const* preload = find_entry(environ, channel::preload_variable);
  char* const* saved = find_entry(environ, channel::saved_preload_variable);
  if (preload == nullptr) return;
  if (saved != nullptr) *const_cast<char**>(preload) = *saved + sizeof channel::saved_preload_variable - 1;
  drop(saved != nullptr ? saved : preload);
}

// Go execs without libc, so its children need the variables to stay.
bool sees_every_exec() {
  constexpr uint32_t go_build_id = 4;
  return image.obstacle != Obstacle::patching_refused && ElfImage(executable_map()).note("Go", go_build_id).empty();
}

void after_fork() { const EnteredLane joined; }

[[gnu::constructor]] void construct() {
  if (loaded_late()) {
    process.mode.store(Mode::forward);
    pthread_atfork(nullptr, nullptr, after_fork);
    return;
  }
  started_mode();
  if (!process.connected.load()) return;
  const int saved_errno = errno;
  if (sees_every_exec()) hide_variables();
  // A child joins at once, before it can enter a sandbox. One that is made without the handlers joins on its first
  // call.
  pthread_atfork(nullptr, nullptr, after_fork);
  if (process.check_unwinder) load_oracle();
  errno = saved_errno;
}

}  // namespace

// No second thread exists yet: making one allocates.
void start() {
  const int saved_errno = errno;
  const SignalsBlocked blocked;
  process.mode.store(Mode::forward);
  find_real_functions();
  const long* argc = static_cast<const long*>(__libc_stack_end);
  image.argv = reinterpret_cast<char* const*>(argc + 1);
  if (connect(image.argv + *argc + 1)) {
    const channel::Settings& settings = connection.settings;
    const bool heap = settings.heap && image.obstacle != Obstacle::sanitizer;
    if (!settings.heap) image.obstacle = Obstacle::none;
    if (heap) install_heap_hooks();
    install_process_hooks();
    process.check_unwinder = settings.check_unwinder;
    process.connected.store(true);
    if (begin_image(channel::Origin::exec) && heap && process.connected.load()) begin_recording(settings.sample_bytes);
    start_file_hooks();
  }
  errno = saved_errno;
}

}  // namespace tinyprof::agent
