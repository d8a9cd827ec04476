// Follows a ledger's blocks and mappings, and keeps them as they were at the snapshots that are asked for.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "analyzer/costs/timeline.h"
#include "analyzer/replay/at.h"
#include "analyzer/replay/consumer.h"
#include "analyzer/resident/breakdown.h"
#include "shared/metrics/rss_history.h"

namespace tinyprof::analyzer {

// For one replay. The peak, the widest gap and rss() are those of the window.
class ResidentTracker final : public Consumer {
 public:
  // Following only the large blocks costs next to nothing. The small ones are then taken to be resident, and free
  // heap is not split.
  enum class Blocks : uint8_t { all, large };

  explicit ResidentTracker(const std::vector<At>& moments, Blocks blocks = Blocks::all);
  ~ResidentTracker() override;

  // Blocks and mappings are then charged to what this gives, in place of their stacks.
  using Label = std::function<StackIndex(const Threads&, const Block&)>;
  void label_blocks(Label label);

  // After the replay, for one of the moments. None if the ledger has no sample, or not that mark.
  [[nodiscard]] std::optional<Breakdown> breakdown(size_t moment) const;
  // By time; empty if the ledger has no sample.
  [[nodiscard]] const Timeline& rss() const;
  [[nodiscard]] std::optional<ledger::PeakRss> peak_rss() const;
  [[nodiscard]] bool saw_every_sample() const;

  [[nodiscard]] Interests interests() const override;
  void resumed(const Resumption& resumption) override;
  void other(const ledger::Event& event, bool in_window) override;
  void heap_changed(const BlockChange& change) override;
  void calls_changed(const CallChanges& calls) override;
  void pages_changed(const PageChange& change) override;
  void end(const ReplayResult& ledger) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tinyprof::analyzer
