#include "agent/image.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "agent/connection.h"
#include "agent/lane.h"
#include "agent/modules.h"
#include "agent/sampler.h"

namespace tinyprof::agent {

constinit Image image;

namespace {

using channel::Origin;
using channel::Topic;

std::atomic<uint32_t> last_epoch{0};

uint64_t pid_namespace() {
  struct stat status = {};
  if (sys(SYS_stat, "/proc/self/ns/pid", &status) == 0) return status.st_ino;
  // With no /proc, only the first process of a new namespace can tell: its parent is outside.
  return sys(SYS_getppid) == 0 ? ~0ULL : image.pid_namespace;
}

}  // namespace

bool begin_image(Origin origin) {
  Lane::discard_all();
  stamps.restart();
  process.module_stamp.store(0);
  restart_sampling();
  const uint64_t parent_key = origin == Origin::fork ? image.key : 0;
  const uint64_t parent_pid = origin == Origin::fork ? image.pid : sys(SYS_getppid);
  image.key = ++connection.control->images;
  ++image.incarnation;
  image.pid = sys(SYS_getpid);
  if (origin != Origin::attach) image.pid_namespace = pid_namespace();
  sys(SYS_madvise, &fork_guard, sizeof fork_guard, MADV_WIPEONFORK);

  Lane* lane = Lane::open_first();
  if (lane == nullptr) {
    ++connection.control->images_refused;
    stop_recording();
    return false;
  }
  image.first_ring = lane->ring();
  char* const text = lane->text();
  lane->send({Topic::image,
              static_cast<uint32_t>(origin) | static_cast<uint32_t>(image.obstacle) << 8,
              {static_cast<uint64_t>(image.pid), parent_pid, parent_key, image.pid_namespace}},
             {executable_path(text, PATH_MAX), working_folder(text + PATH_MAX, PATH_MAX), image.allocator},
             origin == Origin::fork ? nullptr : image.argv);
  lane->send({Topic::thread, 0, {static_cast<uint64_t>(sys(SYS_gettid))}});
  if (connection.settings.heap) announce_modules(*lane, origin);
  // The collector opens the program's files before the program can delete them.
  if (origin == Origin::exec) lane->await_collector();
  lane->leave();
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
  while (fork_guard.epoch.load() == 0 && process.connected.load()) sys(SYS_sched_yield);
  return process.connected.load();
}

void advance_epoch() { fork_guard.epoch.store(++last_epoch); }

void stop_recording() {
  process.mode.store(Mode::forward);
  process.connected.store(false);
  fork_guard.epoch.store(0);
}

}  // namespace tinyprof::agent
