// Follows a ledger while it is being written, from its last checkpoint on.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "analyzer/replay/consumer.h"

namespace tinyprof::analyzer {

// Calls throw Error.
class Follower {
 public:
  Follower(std::filesystem::path ledger, std::vector<Consumer*> consumers);
  ~Follower();

  // Passes on what has been written since the last call. The first starts at the last checkpoint, whose live blocks
  // come through heap_changed as allocations outside the window. False once the ledger has ended.
  bool poll();
  // The recorder has dropped what was next to read. Start again, with new consumers.
  [[nodiscard]] bool fell_behind() const;
  [[nodiscard]] const ReplayResult& ledger() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tinyprof::analyzer
