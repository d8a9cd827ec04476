// Hands the shared memory to a descendant that cannot open it through /proc, such as one that has changed its user.
#pragma once

#include <cstdint>
#include <vector>

#include "shared/channel/environment.h"
#include "shared/support/fd.h"

namespace tinyprof::runner {

// An abstract socket. Anyone can find it, so a visitor must know the key, which only the run's processes have.
class Door {
 public:
  explicit Door(const channel::Session& session);

  // Never waits.
  void answer(int memory);

 private:
  [[nodiscard]] bool serve(const Fd& visitor, int memory) const;

  uint64_t key_;
  Fd socket_;
  std::vector<Fd> silent_visitors_;
};

}  // namespace tinyprof::runner
