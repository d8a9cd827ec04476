// Gathers the live bytes of each stack of one image over time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analyzer/costs/timeline.h"
#include "analyzer/replay/consumer.h"
#include "shared/metrics/stack_history.h"

namespace tinyprof::analyzer {

struct Window;

// A window only says which time is shown: the blocks from before it count too. Without them, a full cache that replaces
// its blocks would seem to grow. A scope is the exception, as a block does not tell in which it was made.
class HistoryCounter final : public Consumer {
 public:
  struct Result {
    ledger::StackHistory::State stacks;  // By StackIndex. Its times count from `origin_ns`.
    uint64_t origin_ns = 0;
    uint64_t first_ns = 0;  // The part of the image's life that is in the window.
    uint64_t last_ns = 0;
    std::optional<Timeline> heap;  // In place of Profile::heap_by_time, where that lacks the earlier blocks.
  };

  explicit HistoryCounter(const Window& window);

  // After the replay. None if no event was in the window.
  std::optional<Result> take();

  [[nodiscard]] Interests interests() const override;
  void other(const ledger::Event& event, bool in_window) override;
  void heap_changed(const BlockChange& change) override;
  void calls_changed(const CallChanges& calls) override;
  void resumed(const Resumption& resumption) override;
  void window_closed() override { is_closed_ = true; }
  void end(const ReplayResult& ledger) override;

 private:
  void reach(uint64_t time_ns, bool in_window);
  [[nodiscard]] bool counts(const Block& block);

  const Window& window_;
  bool has_start_;
  bool is_plain_ = false;  // Every block counts, with no weight.
  bool is_closed_ = false;
  ledger::StackHistory history_;
  std::optional<uint64_t> first_ns_;
  uint64_t origin_ns_ = 0;
  uint64_t last_ns_ = 0;
  uint64_t live_bytes_ = 0;
  Timeline heap_;
  std::vector<bool> thread_counts_;  // By Block::thread.
};

}  // namespace tinyprof::analyzer
