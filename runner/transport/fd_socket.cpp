#include "runner/transport/fd_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

#include "shared/protocol/layout.h"

namespace tinyprof::runner {

constexpr size_t max_clients = 32;

// Where sockets are forbidden there is none, and a process that needed it is reported as not observed.
FdSocket::FdSocket(const protocol::Session& session) : key_(session.key) {
  if ((session.forbidden & syscalls::set_of(syscalls::Syscall::socket)) != 0) return;
  socket_ = Fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{AF_UNIX, {}};
  const socklen_t length = sizeof address.sun_family + protocol::socket_name_of(session.socket_id, address.sun_path);
  if (bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), length) != 0 ||
      listen(socket_.get(), SOMAXCONN) != 0) {
    socket_ = Fd();
  }
}

void FdSocket::answer(int memory) {
  pollfd listener{socket_.get(), POLLIN, 0};  // Much cheaper than an accept that finds nobody.
  if (waiting_clients_.empty() && poll(&listener, 1, 0) <= 0) return;
  if (waiting_clients_.size() == max_clients) waiting_clients_.erase(waiting_clients_.begin());
  while (socket_ && waiting_clients_.size() < max_clients) {
    Fd client(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!client) break;
    waiting_clients_.push_back(std::move(client));
  }
  std::erase_if(waiting_clients_, [&](const Fd& client) { return serve(client, memory); });
}

void FdSocket::close() {
  socket_ = Fd();
  waiting_clients_.clear();
}

// Returns false if the client has not sent its key yet.
bool FdSocket::serve(const Fd& client, int memory) const {
  uint64_t key = 0;
  const ssize_t size = recv(client.get(), &key, sizeof key, 0);
  if (size < 0 && errno == EAGAIN) return false;
  if (size == sizeof key && key == key_) send_descriptor(client, memory);
  return true;
}

void send_descriptor(const Fd& socket, int memory) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char rights[CMSG_SPACE(sizeof memory)] = {};
  const msghdr reply{nullptr, 0, &data, 1, rights, sizeof rights, 0};
  auto* header = reinterpret_cast<cmsghdr*>(rights);
  header->cmsg_len = CMSG_LEN(sizeof memory);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(header), &memory, sizeof memory);
  sendmsg(socket.get(), &reply, MSG_NOSIGNAL);
}

}  // namespace tinyprof::runner
