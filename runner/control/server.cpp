#include "runner/control/server.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>

#include "runner/base/own_filters.h"
#include "shared/base/file.h"

namespace tinyprof::runner {
namespace {

constexpr size_t max_silent_clients = 32;

void send_reply(const Fd& client, const ControlReply& reply) {
  const std::string packet = encode(reply);
  send(client.get(), packet.data(), packet.size(), MSG_NOSIGNAL);
}

// The modes of the folder and the socket are no proof, as the owner may have opened them up to share the recording.
bool is_owner_or_root(const Fd& client) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
  const std::optional<FileOwner> caller = sudo_user();
  return peer.uid == 0 || peer.uid == geteuid() || (caller && peer.uid == caller->user);
}

}  // namespace

void ControlCall::answer(const ControlReply& reply) const { send_reply(client, reply); }

ControlServer::ControlServer(const Folder& folder) : folder_(folder) {
  if (own_filters_forbid(syscalls::Syscall::socket)) return;
  Fd listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!listener) return;
  fchmod(listener.get(), S_IRUSR | S_IWUSR);  // The file that bind makes gets this mode.
  const sockaddr_un address = control_socket_address(folder_);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return;
  listener_ = std::move(listener);
  if (const std::optional<FileOwner> caller = sudo_user()) {
    [[maybe_unused]] const int refused = lchown(address.sun_path, caller->user, caller->group);
  }
  if (listen(listener_.get(), SOMAXCONN) != 0) close();
}

std::vector<pollfd> ControlServer::watched() const {
  std::vector<pollfd> descriptors;
  // With no descriptor to spare, the listener stays readable, and polling it would spin.
  if (listener_ && !accept_failed_) descriptors.push_back({listener_.get(), POLLIN, 0});
  for (const Fd& client : clients_) descriptors.push_back({client.get(), POLLIN, 0});
  return descriptors;
}

void ControlServer::accept_client() {
  pollfd listener{listener_.get(), POLLIN, 0};  // Much cheaper than an accept that finds nobody.
  accept_failed_ = false;
  if (!listener_ || poll(&listener, 1, 0) <= 0) return;
  Fd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  accept_failed_ = !client;
  if (!client) return;
  if (!is_owner_or_root(client))
    return send_reply(client, {false, {"this is another user's recording; only its owner and root may control it"}});
  if (clients_.size() == max_silent_clients) clients_.erase(clients_.begin());
  clients_.push_back(std::move(client));
}

std::optional<ControlCall> ControlServer::take_call() {
  accept_client();
  for (auto next = clients_.begin(); next != clients_.end();) {
    std::string packet(max_control_packet_bytes, '\0');
    const ssize_t size = recv(next->get(), packet.data(), packet.size(), 0);
    if (size < 0 && errno == EAGAIN) {
      ++next;
      continue;
    }
    Fd client = std::move(*next);
    next = clients_.erase(next);
    if (size <= 0) continue;
    packet.resize(size);
    if (const auto request = decode_request(packet)) return ControlCall{*request, std::move(client)};
    send_reply(client, {false, {"the recording's tinyprof-run does not know this request"}});
  }
  return std::nullopt;
}

void ControlServer::close() {
  if (listener_) folder_.remove(std::string(control_socket_name));
  listener_ = Fd();
  clients_.clear();
}

}  // namespace tinyprof::runner
