// The runner's end of a recording's control socket. It has no thread and never waits: its owner polls its descriptors.
#pragma once

#include <poll.h>

#include <optional>
#include <vector>

#include "runner/control/wire_protocol.h"
#include "shared/base/fd.h"

namespace tinyprof::runner {

// A client whose request has been read.
struct ControlCall {
  ControlRequest request;
  Fd client;

  void answer(const ControlReply& reply) const;
};

class ControlServer {
 public:
  // Where the file system or a seccomp filter allows no socket, there is none, and no call ever comes.
  explicit ControlServer(const Folder& folder);
  ControlServer(const ControlServer&) = delete;
  ~ControlServer() { close(); }

  // Call take_call when one of these is readable.
  [[nodiscard]] std::vector<pollfd> watched() const;
  // Gives only well-formed requests of the recording's owner or of root, and refuses the others itself.
  std::optional<ControlCall> take_call();
  // Removes the socket. Clients that are still waiting find their connection closed.
  void close();

 private:
  void accept_client();

  const Folder& folder_;
  Fd listener_;
  bool accept_failed_ = false;
  std::vector<Fd> clients_;  // Those that have sent nothing yet, oldest first.
};

}  // namespace tinyprof::runner
