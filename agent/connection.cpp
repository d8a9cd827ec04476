#include "agent/connection.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

#include "agent/ring_writer.h"
#include "agent/text.h"
#include "shared/channel/launch.h"

namespace tinyprof::agent {

constinit Connection connection;

namespace {

using channel::Control;
using channel::page_size;
using channel::Session;

Session parse_session(const char* text) {
  Session session;
  for (uint64_t* field : {&session.pid, &session.fd, &session.door, &session.key, &session.proof}) {
    for (; *text != '\0' && *text != ':'; ++text)
      *field = *field << 4 | (*text <= '9' ? *text - '0' : *text - 'a' + 10);
    if (*text == ':') ++text;
  }
  return session;
}

long open_through_proc(const Session& session) {
  char path[64];
  TextBuffer{path} << "/proc/" << session.pid << "/fd/" << session.fd;
  // In another pid namespace this path is somebody else's, and opening a device or a pipe could disturb it.
  char target[32] = {};
  char expected[32];
  TextBuffer{expected} << "/memfd:" << channel::memory_name;
  if (sys(SYS_readlink, path, target, sizeof target - 1) < 0 || !channel::starts_with(target, expected)) return -1;
  return sys(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
}

// For a process of another user or in another root folder.
long open_through_door(const Session& session) {
  const long socket = sys(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (socket < 0) return -1;
  const timeval patience{2, 0};
  sys(SYS_setsockopt, socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  sys(SYS_setsockopt, socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  sockaddr_un address{AF_UNIX, {}};
  const unsigned length = sizeof address.sun_family + channel::door_name(session.door, address.sun_path);

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char rights[CMSG_SPACE(sizeof(int))] = {};
  msghdr reply{nullptr, 0, &data, 1, rights, sizeof rights, 0};
  int fd = -1;
  if (sys(SYS_connect, socket, &address, length) == 0 &&
      sys(SYS_sendto, socket, &session.key, sizeof session.key, MSG_NOSIGNAL) > 0 &&
      sys(SYS_recvmsg, socket, &reply, MSG_CMSG_CLOEXEC) > 0 && reply.msg_controllen >= CMSG_LEN(sizeof fd)) {
    memcpy(&fd, CMSG_DATA(reinterpret_cast<cmsghdr*>(rights)), sizeof fd);
  }
  sys(SYS_close, socket);
  return fd;
}

bool accept_control(long address, uint64_t proof) {
  if (failed(address)) return false;
  auto* control = reinterpret_cast<Control*>(address);
  channel::Settings& settings = connection.settings;
  settings = control->settings;
  if (settings.proof != proof || settings.version != channel::layout_version || !collector_is_alive(*control)) {
    sys(SYS_munmap, control, sizeof(Control));
    return false;
  }
  settings.slots = std::min(settings.slots, channel::max_slots);
  settings.agent_path[sizeof settings.agent_path - 1] = '\0';
  sys(SYS_madvise, control, sizeof(Control), MADV_DONTDUMP);
  connection.control = control;
  return true;
}

bool connect_to_segment(const Session& session) {
  shmid_ds segment{};
  if (sys(SYS_shmctl, session.fd, IPC_STAT, &segment) < 0 || segment.shm_segsz <= sizeof(Control)) return false;
  const long address = sys(SYS_shmat, session.fd, 0, 0);
  if (!failed(address)) sys(SYS_munmap, address + sizeof(Control), segment.shm_segsz - sizeof(Control));
  return accept_control(address, session.proof);
}

// With an old size of 0, mremap maps the same file again from that page on, to any length. So the control block's
// last page leads to every offset; under a limit on address space, in several hops.
long map_slot(uint32_t slot, uint32_t bytes) {
  const long origin = reinterpret_cast<long>(connection.control) + sizeof(Control) - page_size;
  sys(SYS_munlock, connection.control, sizeof(Control));  // After mlockall, the copy would be filled.
  long page = origin;
  uint64_t distance = channel::slot_offset(slot) - (sizeof(Control) - page_size);
  for (uint64_t hop = distance; hop >= channel::min_ring_bytes / 2 || hop == distance;) {
    const uint64_t kept = hop == distance ? bytes : page_size;
    const long copy = sys(SYS_mremap, page, 0, hop + kept, MREMAP_MAYMOVE);
    if (failed(copy)) {
      if (hop == page_size) break;
      hop = channel::page_ceil(hop / 2);
      continue;
    }
    sys(SYS_munmap, copy, hop);
    if (page != origin) sys(SYS_munmap, page, page_size);
    page = copy + hop;
    distance -= hop;
    if (distance == 0) return page;
    hop = std::min(hop, distance);
  }
  if (page != origin) sys(SYS_munmap, page, page_size);
  return -ENOMEM;
}

bool claim_slot(uint32_t& slot) {
  Control& control = *connection.control;
  for (slot = 0; slot < connection.settings.slots; ++slot) {
    auto state = control.states[slot].load(std::memory_order_relaxed);
    if (state == channel::SlotState::free &&
        control.states[slot].compare_exchange_strong(state, channel::SlotState::claimed)) {
      uint32_t used = control.slots_used.load();
      while (used <= slot && !control.slots_used.compare_exchange_weak(used, slot + 1)) {
      }
      return true;
    }
  }
  return false;
}

}  // namespace

bool connect_through(long fd, uint64_t proof) {
  if (fd < 0) return false;
  const long address = sys(SYS_mmap, 0, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  sys(SYS_close, fd);
  return accept_control(address, proof);
}

bool connect_to(const char* entry) {
  TextBuffer{connection.session_entry} << entry;
  const Session session = parse_session(entry + sizeof channel::session_variable - 1);
  if (session.pid == 0) return connect_to_segment(session);
  return connect_through(open_through_proc(session), session.proof) ||
         connect_through(open_through_door(session), session.proof);
}

channel::RingHeader* open_ring(uint32_t image_key, uint32_t& bytes, Range lane) {
  Control& control = *connection.control;
  uint32_t slot = 0;
  if (!claim_slot(slot)) return nullptr;
  long address = map_slot(slot, bytes);
  if (failed(address)) address = map_slot(slot, bytes = channel::min_ring_bytes);
  if (failed(address)) {
    control.states[slot].store(channel::SlotState::free);
    return nullptr;
  }
  auto* ring = reinterpret_cast<channel::RingHeader*>(address);
  ring->image_key = image_key;
  ring->bytes = bytes;
  ring->lane_address = lane.start;
  ring->lane_bytes = lane.size;
  control.states[slot].store(channel::SlotState::ready);
  ++control.rings_offered;
  return ring;
}

}  // namespace tinyprof::agent
