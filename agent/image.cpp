#include "agent/image.h"

#include <sys/stat.h>

#include <algorithm>

#include "agent/connection.h"
#include "agent/hooks/table.h"
#include "agent/lane.h"
#include "agent/modules.h"
#include "agent/sampler.h"
#include "agent/seccomp.h"

namespace tinyprof::agent {

constinit ImageState image;

namespace {

using channel::Origin;
using channel::Refusal;
using channel::Topic;

std::atomic<uint32_t> last_epoch{0};

uint64_t pid_namespace() {
  struct stat status = {};
  return guarded_syscall<Syscall::stat>("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

bool refuse_image(Refusal why) {
  connection.control->refuse(why);
  stop_recording();
  return false;
}

}  // namespace

long current_pid() {
  const long pid = guarded_syscall<Syscall::get_pid>();
  return pid > 0 ? pid : image.pid;
}

long parent_pid() { return std::max(0L, guarded_syscall<Syscall::get_parent_pid>()); }

void note_seccomp_loss() {
  if (forbidden_calls() != 0 && image.first_ring != nullptr) image.first_ring->seccomp_loss.store(1);
}

bool begin_image(Origin origin) {
  image.first_ring = nullptr;
  ThreadWriter::discard_all();
  stamps.restart();
  process.module_stamp.store(0);
  restart_sampling();
  const uint64_t parent_key = origin == Origin::fork ? image.key : 0;
  const uint64_t parent = origin == Origin::fork ? image.pid : parent_pid();
  image.key = ++connection.control->images;
  ++image.generation;
  image.pid = guarded_syscall<Syscall::get_pid>();
  if (image.pid <= 0) return refuse_image(Refusal::seccomp);
  if (origin != Origin::attach) image.pid_namespace = pid_namespace();
  // A child inherits the advice. Without it, a child would write into its parent's rings.
  if (origin != Origin::fork && guarded_syscall<Syscall::wipe_on_fork>(&fork_guard, sizeof fork_guard) != 0) {
    return refuse_image(Refusal::no_fork_guard);
  }

  ThreadWriter* writer = ThreadWriter::open_first();
  if (writer == nullptr) {
    return refuse_image(may_call(Syscall::map_private, Syscall::remap, Syscall::unmap) ? Refusal::no_ring
                                                                                       : Refusal::seccomp);
  }
  image.first_ring = writer->ring();
  char* const text = writer->text();
  const char* const executable = executable_path(text, PATH_MAX);
  writer->send({Topic::image,
                static_cast<uint32_t>(origin) | static_cast<uint32_t>(image.blind_spot) << 8,
                {static_cast<uint64_t>(image.pid), parent, parent_key, image.pid_namespace}},
               {executable, working_folder(text + PATH_MAX, PATH_MAX),
                real.linked_allocator.size != 0 ? executable : image.allocator},
               origin == Origin::fork ? nullptr : image.argv);
  writer->send({Topic::thread, 0, {current_thread_id()}});
  if (connection.settings.heap && !channel::hides_heap(image.blind_spot)) announce_modules(*writer, origin);
  // The collector opens the program's files before the program can delete them.
  if (origin == Origin::exec) writer->await_collector();
  writer->leave();
  fork_guard.joining.store(1);
  advance_epoch();
  return true;
}

bool join_after_fork() {
  if (fork_guard.epoch.load() != 0) return true;
  if (fork_guard.joining.exchange(1) == 0) {
    if (collector_is_alive(*connection.control)) return begin_image(Origin::fork);
    stop_recording();
  }
  while (fork_guard.epoch.load() == 0 && process.connected.load()) guarded_syscall<Syscall::yield>();
  return process.connected.load();
}

void advance_epoch() { fork_guard.epoch.store(++last_epoch); }

void stop_recording() {
  process.mode.store(Mode::forward);
  process.connected.store(false);
  fork_guard.epoch.store(0);
}

}  // namespace tinyprof::agent
