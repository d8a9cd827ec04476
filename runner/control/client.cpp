#include "runner/control/client.h"

#include <sys/socket.h>

#include <cerrno>
#include <system_error>

#include "shared/base/fd.h"

namespace tinyprof::runner {

std::optional<ControlReply> send_request(const Folder& folder, const ControlRequest& request) {
  const sockaddr_un address = control_socket_address(folder);
  const Fd server(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (!server || connect(server.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno == ENOENT || errno == ECONNREFUSED) return std::nullopt;
    throw std::system_error(errno, std::generic_category());
  }
  // A runner that refuses this user answers and closes without reading. Then the send may fail, or the first recv may
  // report a reset, and the answer is there all the same.
  std::string packet = encode(request);
  send(server.get(), packet.data(), packet.size(), MSG_NOSIGNAL);
  packet.resize(max_control_packet_bytes);
  ssize_t size = 0;
  while ((size = recv(server.get(), packet.data(), packet.size(), 0)) < 0) {
    if (errno != EINTR && errno != ECONNRESET) throw std::system_error(errno, std::generic_category());
  }
  if (size == 0) return std::nullopt;
  packet.resize(size);
  return decode_reply(packet);
}

}  // namespace tinyprof::runner
