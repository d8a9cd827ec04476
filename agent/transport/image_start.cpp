#include "agent/transport/image_start.h"

#include <sys/stat.h>

#include "agent/base/image.h"
#include "agent/base/seccomp.h"
#include "agent/transport/connection.h"
#include "agent/transport/detour_sets.h"
#include "agent/transport/fork_probe.h"
#include "agent/transport/modules.h"
#include "agent/transport/sampler.h"
#include "agent/transport/thread_names.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {

namespace {

using protocol::Refusal;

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

bool begin_image(Origin origin) {
  image.first_ring = nullptr;
  ThreadWriter::discard_all();
  stamps.restart();
  process.module_stamp.store(0);
  restart_sampling();
  const uint32_t parent_key = origin == Origin::fork ? image.key : 0;
  const pid_t parent = origin == Origin::fork ? image.pid : parent_pid();
  image.key = ++connection.control->images;
  ++image.generation;
  image.pid = static_cast<pid_t>(guarded_syscall<Syscall::get_pid>());
  if (image.pid <= 0) return refuse_image(Refusal::seccomp);
  if (origin != Origin::attach) image.pid_namespace = pid_namespace();
  // Without this, a child would write into its parent's rings.
  if (!guard_against_forks(origin == Origin::fork)) return refuse_image(Refusal::no_fork_guard);

  ThreadWriter* writer = ThreadWriter::open_first();
  if (writer == nullptr) {
    return refuse_image(may_call(Syscall::map_private, Syscall::remap, Syscall::unmap) ? Refusal::no_ring
                                                                                       : Refusal::seccomp);
  }
  image.first_ring = writer->ring();
  char* const text = writer->text();
  const char* const executable = executable_path(text, PATH_MAX);
  writer->send(
      protocol::ImageMessage{.origin = origin,
                             .blind_spot = image.blind_spot,
                             .pid = image.pid,
                             .parent_pid = parent,
                             .parent_key = parent_key,
                             .pid_namespace = image.pid_namespace},
      {executable, working_folder(text + PATH_MAX, PATH_MAX), image.has_built_in_malloc ? executable : image.allocator},
      origin == Origin::fork ? nullptr : image.argv);
  writer->send(protocol::ThreadMessage{.id = current_thread_id()});
  announce_first_thread_name(*writer, origin);
  if (connection.settings.heap && !protocol::hides_heap(image.blind_spot)) announce_modules(*writer, origin);
  announce_detour_sets(*writer, nullptr);
  writer->leave();
  fork_guard.joining.store(1);
  advance_epoch();
  return true;
}

bool join_after_fork() {
  if (process.probes_for_fork && !empty_guard_if_forked()) return false;
  if (fork_guard.epoch.load() != 0) return true;
  if (fork_guard.joining.exchange(1) == 0) {
    if (collector_is_alive(*connection.control)) return begin_image(Origin::fork);
    stop_recording();
  }
  while (fork_guard.epoch.load() == 0 && process.connected.load()) sleep_briefly();
  return process.connected.load();
}

}  // namespace tinyprof::agent
