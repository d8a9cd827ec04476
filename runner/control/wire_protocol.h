// What `tinyprof-run --control` and a recording's runner say to each other: one packet each way, on a SOCK_SEQPACKET
// socket in the recording's folder.
#pragma once

#include <sys/un.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runner/base/destination.h"
#include "runner/plan/options.h"

namespace tinyprof::runner {

constexpr std::string_view control_socket_name = "control.sock";
// Well below a socket's buffer, so that sending one never waits.
constexpr size_t max_control_packet_bytes = 64 << 10;

struct ControlReply {
  bool done = false;
  std::vector<std::string> lines;  // For the user.
};

// An address holds 108 bytes and a path may be longer, so this leads through the folder's descriptor.
sockaddr_un control_socket_address(const Folder& folder);

// "mark NAME", "scan" or "stop".
std::string encode(const ControlRequest& request);
std::optional<ControlRequest> decode_request(std::string_view packet);

// "+" or "-", and each line with a zero byte after it. Lines that do not fit are counted in a last one.
std::string encode(const ControlReply& reply);
ControlReply decode_reply(std::string_view packet);

}  // namespace tinyprof::runner
