#include "agent/transport/connection.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <bit>
#include <cerrno>
#include <cstring>

#include "agent/transport/ring_writer.h"
#include "shared/syscalls/line_reader.h"

namespace tinyprof::agent {

constinit Connection connection;

namespace {

using arch::page_size;
using protocol::Control;
using protocol::Session;

long open_through_proc(const Session& session) {
  char path[64];
  TextBuffer{path} << "/proc/" << session.pid << "/fd/" << session.fd;
  // In another pid namespace this path belongs to another process, and opening a device or a pipe could disturb it.
  char target[32] = {};
  char expected[32];
  TextBuffer{expected} << "/memfd:" << protocol::memory_name;
  if (guarded_syscall<Syscall::read_link>(path, target, sizeof target - 1) < 0 || !starts_with(target, expected))
    return -1;
  return guarded_syscall<Syscall::open_to_write>(path);
}

long receive_descriptor(long socket) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char rights[CMSG_SPACE(sizeof(int))] = {};
  msghdr reply{nullptr, 0, &data, 1, rights, sizeof rights, 0};
  int fd = -1;
  if (guarded_syscall<Syscall::receive>(socket, &reply) > 0 && reply.msg_controllen >= CMSG_LEN(sizeof fd))
    memcpy(&fd, CMSG_DATA(reinterpret_cast<cmsghdr*>(rights)), sizeof fd);
  return fd;
}

// For a process of another user or in another root folder.
long open_through_socket(const Session& session) {
  const long socket = guarded_syscall<Syscall::socket>();
  if (socket < 0) return -1;
  const timeval timeout{2, 0};
  guarded_syscall<Syscall::set_socket_option>(socket, SO_RCVTIMEO, &timeout);
  guarded_syscall<Syscall::set_socket_option>(socket, SO_SNDTIMEO, &timeout);
  sockaddr_un address{AF_UNIX, {}};
  const unsigned length = sizeof address.sun_family + protocol::socket_name_of(session.socket_id, address.sun_path);

  const bool asked = guarded_syscall<Syscall::connect>(socket, &address, length) == 0 &&
                     guarded_syscall<Syscall::send>(socket, &session.key, sizeof session.key) > 0;
  const long fd = asked ? receive_descriptor(socket) : -1;
  guarded_syscall<Syscall::close>(socket);
  return fd;
}

// The runner sees the pair being made, takes a copy of the second end, and sends the memory before the call returns.
long open_through_tracer() {
  int ends[2] = {};
  if (guarded_syscall<Syscall::socket_pair>(ends) != 0) return -1;
  guarded_syscall<Syscall::close>(ends[1]);
  const long fd = receive_descriptor(ends[0]);
  guarded_syscall<Syscall::close>(ends[0]);
  return fd;
}

bool accept_control(long address, uint64_t cookie) {
  if (failed(address)) return false;
  auto* control = reinterpret_cast<Control*>(address);
  protocol::Settings& settings = connection.settings;
  settings = control->settings;
  if (settings.cookie != cookie || settings.version != protocol::layout_version || !collector_is_alive(*control)) {
    guarded_syscall<Syscall::unmap>(control, sizeof(Control));
    return false;
  }
  settings.slots = std::min(settings.slots, protocol::max_slots);
  settings.agent_path[sizeof settings.agent_path - 1] = '\0';
  guarded_syscall<Syscall::omit_from_core>(control, sizeof(Control));
  connection.control = control;
  return true;
}

bool connect_to_segment(const Session& session) {
  shmid_ds segment{};
  if (guarded_syscall<Syscall::stat_segment>(session.segment - 1, &segment) < 0 || segment.shm_segsz <= sizeof(Control))
    return false;
  const long address = guarded_syscall<Syscall::attach_segment>(session.segment - 1);
  if (!failed(address)) guarded_syscall<Syscall::unmap>(address + sizeof(Control), segment.shm_segsz - sizeof(Control));
  return accept_control(address, session.cookie);
}

// Maps a slot without a descriptor. With an old size of 0, mremap maps the same file again from a given page on, to any
// length. So any offset can be reached from the control block's last page; under a limit on address space, in several
// steps.
long map_slot(uint32_t slot, uint32_t bytes) {
  const long origin = reinterpret_cast<long>(connection.control) + static_cast<long>(sizeof(Control) - page_size);
  guarded_syscall<Syscall::unlock>(connection.control, sizeof(Control));  // After mlockall, the copy would be filled.
  long page = origin;
  uint64_t distance = protocol::slot_offset(slot) - (sizeof(Control) - page_size);
  for (uint64_t hop = distance; hop >= protocol::min_ring_bytes / 2 || hop == distance;) {
    const uint64_t kept = hop == distance ? bytes : page_size;
    const long copy = guarded_syscall<Syscall::remap>(page, 0, hop + kept);
    if (failed(copy)) {
      if (hop == page_size || copy == -EPERM) break;
      hop = arch::page_ceil(hop / 2);
      continue;
    }
    guarded_syscall<Syscall::unmap>(copy, hop);
    if (page != origin) guarded_syscall<Syscall::unmap>(page, page_size);
    page = copy + static_cast<long>(hop);
    distance -= hop;
    if (distance == 0) return page;
    hop = std::min(hop, distance);
  }
  if (page != origin) guarded_syscall<Syscall::unmap>(page, page_size);
  return -ENOMEM;
}

bool claim_slot(uint32_t& slot) {
  Control& control = *connection.control;
  for (uint32_t first = 0; first < connection.settings.slots; first += 64) {
    std::atomic<uint64_t>& word = control.claimed[first / 64];
    for (uint64_t claimed = word.load(); claimed != ~0ULL;) {
      slot = first + std::countr_one(claimed);
      if (slot >= connection.settings.slots) return false;
      if (!word.compare_exchange_weak(claimed, claimed | 1ULL << slot % 64)) continue;
      uint32_t used = control.slots_used.load();
      while (used <= slot && !control.slots_used.compare_exchange_weak(used, slot + 1)) {
      }
      return true;
    }
  }
  return false;
}

bool connect_through(long fd, uint64_t cookie) {
  if (fd < 0) return false;
  const long address = guarded_syscall<Syscall::map_shared>(sizeof(Control), fd);
  guarded_syscall<Syscall::close>(fd);
  return accept_control(address, cookie);
}

}  // namespace

bool connect_to(const Session& session) {
  connection.session = session;
  if (session.segment != 0) return connect_to_segment(session);
  return connect_through(open_through_proc(session), session.cookie) ||
         connect_through(open_through_socket(session), session.cookie);
}

bool connect_while_traced(const Session& session) {
  connection.session = session;
  return connect_through(open_through_tracer(), session.cookie) || connect_to(session);
}

void report_refusal(const Session& session) {
  char path[64];
  TextBuffer{path} << "/proc/" << session.pid << "/comm";
  bool is_collector = false;  // In another pid namespace, that pid belongs to another process.
  syscalls::each_line_of(path, [&](const char* name) { is_collector = starts_with(name, "tinyprof"); });
  if (!is_collector) return;
  TextBuffer{path} << "/proc/" << session.pid << "/fd/" << session.refusal_pipe;
  const long refusals = guarded_syscall<Syscall::open_to_read>(path);
  if (refusals < 0) return;
  guarded_syscall<Syscall::read>(refusals, path, 1);
  guarded_syscall<Syscall::close>(refusals);
}

uint64_t map_free_slot(uint32_t bytes, uint32_t& slot) {
  if (!claim_slot(slot)) return 0;
  const long address = map_slot(slot, bytes);
  if (!failed(address)) return address;
  connection.control->claimed[slot / 64] &= ~(1ULL << slot % 64);
  return 0;
}

}  // namespace tinyprof::agent
