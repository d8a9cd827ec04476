// Which segments of a ledger a question needs, and whether it can do without those that were dropped.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analyzer/replay/replay.h"
#include "shared/checkpoint/checkpoint.h"
#include "shared/ledger/io/segments.h"

namespace tinyprof::analyzer {

class ReadingPlan {
 public:
  ReadingPlan(const ReplayOptions& options, const std::vector<Consumer*>& consumers);

  // If not, the index need not be read.
  [[nodiscard]] bool may_skip() const;

  // Places in the index. `last` is its last checkpoint, which tells of the marks, scans and pools before it.
  struct Route {
    std::optional<size_t> start;   // None: from the beginning.
    std::optional<size_t> rejoin;  // Where to go on once the window has closed. None: read on.
  };
  [[nodiscard]] Route route(std::span<const ledger::CheckpointPlace> index, const ledger::Checkpoint& last) const;

  // For a ledger that begins with this checkpoint. Throws DroppedEvents if the question needs what came before.
  void require_kept(const ledger::CheckpointPlace& place, const ledger::Checkpoint& oldest,
                    const std::string& file) const;

  [[nodiscard]] bool needs_temporary() const { return needs_.temporary; }

 private:
  [[nodiscard]] bool is_before_start(const ledger::CheckpointPlace& place, const ledger::Checkpoint& later) const;
  [[nodiscard]] bool is_before_end(const ledger::CheckpointPlace& place, const ledger::Checkpoint& later) const;
  // What keeps a checkpoint from standing for the events of the window, as a message's subject. Empty if nothing does.
  [[nodiscard]] std::string obstacle_to_sums() const;

  const ReplayOptions& options_;
  const Window& window_;
  Consumer::Interests needs_;  // Of all consumers together.
};

}  // namespace tinyprof::analyzer
