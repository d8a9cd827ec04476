#include "runner/collector/door.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

#include "shared/channel/layout.h"

namespace tinyprof::runner {
namespace {

constexpr size_t max_visitors = 32;

}  // namespace

// Where sockets are forbidden there is no door, and a process that needed it is reported as not observed.
Door::Door(const channel::Session& session) : key_(session.key) {
  if ((session.forbidden & channel::set_of(channel::OwnCall::socket)) != 0) return;
  socket_ = Fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{AF_UNIX, {}};
  const socklen_t length = sizeof address.sun_family + channel::door_name(session.door, address.sun_path);
  if (bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), length) != 0 ||
      listen(socket_.get(), SOMAXCONN) != 0) {
    socket_ = Fd();
  }
}

void Door::answer(int memory) {
  pollfd knock{socket_.get(), POLLIN, 0};  // Much cheaper than an accept that finds nobody.
  if (silent_visitors_.empty() && poll(&knock, 1, 0) <= 0) return;
  if (silent_visitors_.size() == max_visitors) silent_visitors_.erase(silent_visitors_.begin());
  while (socket_ && silent_visitors_.size() < max_visitors) {
    Fd visitor(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!visitor) break;
    silent_visitors_.push_back(std::move(visitor));
  }
  std::erase_if(silent_visitors_, [&](const Fd& visitor) { return serve(visitor, memory); });
}

// False if the visitor has not spoken yet.
bool Door::serve(const Fd& visitor, int memory) const {
  uint64_t key = 0;
  const ssize_t size = recv(visitor.get(), &key, sizeof key, 0);
  if (size < 0 && errno == EAGAIN) return false;
  if (size != sizeof key || key != key_) return true;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char rights[CMSG_SPACE(sizeof memory)] = {};
  const msghdr reply{nullptr, 0, &data, 1, rights, sizeof rights, 0};
  auto* header = reinterpret_cast<cmsghdr*>(rights);
  header->cmsg_len = CMSG_LEN(sizeof memory);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(header), &memory, sizeof memory);
  sendmsg(visitor.get(), &reply, MSG_NOSIGNAL);
  return true;
}

}  // namespace tinyprof::runner
