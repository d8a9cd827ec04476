#include "runner/control/wire_protocol.h"

#include <fmt/core.h>
#include <sys/socket.h>

namespace tinyprof::runner {

sockaddr_un control_socket_address(const Folder& folder) {
  sockaddr_un address{AF_UNIX, {}};
  fmt::format("/proc/self/fd/{}/{}", folder.descriptor(), control_socket_name)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

std::string encode(const ControlRequest& request) {
  const std::string action(name_of(request.action));
  return request.action == ControlAction::mark ? action + " " + request.mark : action;
}

std::optional<ControlRequest> decode_request(std::string_view packet) {
  const size_t space = packet.find(' ');
  const std::optional<ControlAction> action = from_name<ControlAction>(packet.substr(0, space));
  const std::string_view mark = space == std::string_view::npos ? "" : packet.substr(space + 1);
  if (!action || (action == ControlAction::mark) == mark.empty() || mark.size() > ControlRequest::max_mark_bytes)
    return std::nullopt;
  return ControlRequest{*action, std::string(mark)};
}

std::string encode(const ControlReply& reply) {
  constexpr size_t room_for_count = 64;
  std::string packet = reply.done ? "+" : "-";
  size_t left = reply.lines.size();
  for (const std::string& line : reply.lines) {
    if (packet.size() + line.size() + room_for_count > max_control_packet_bytes)
      return packet + fmt::format("and {} more", left) + '\0';
    packet += line + '\0';
    --left;
  }
  return packet;
}

ControlReply decode_reply(std::string_view packet) {
  ControlReply reply{packet.starts_with('+'), {}};
  for (size_t start = 1, end = 0; (end = packet.find('\0', start)) != std::string_view::npos; start = end + 1)
    reply.lines.emplace_back(packet.substr(start, end - start));
  return reply;
}

}  // namespace tinyprof::runner
