// Passes the shared memory's descriptor to a descendant that cannot open it through /proc, such as one that has changed
// its user.
#pragma once

#include <cstdint>
#include <vector>

#include "shared/base/fd.h"
#include "shared/protocol/environment.h"

namespace tinyprof::runner {

// In the form that the agent receives. It finds out about a failure by itself.
void send_descriptor(const Fd& socket, int memory);

// An abstract socket. Anyone can connect, so a client must send the key, which only the run's processes have.
class FdSocket {
 public:
  explicit FdSocket(const protocol::Session& session);

  // Never waits.
  void answer(int memory);
  // A client is then refused at once, and does not wait for an answer.
  void close();

 private:
  [[nodiscard]] bool serve(const Fd& client, int memory) const;

  uint64_t key_;
  Fd socket_;
  std::vector<Fd> waiting_clients_;
};

}  // namespace tinyprof::runner
