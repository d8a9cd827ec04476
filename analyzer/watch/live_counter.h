// Counts what is live of each stack of one image, and how that has changed of late.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/replay/consumer.h"

namespace tinyprof::analyzer {

// Of a stack, or of a sum of them. In a sampled run these are estimates.
struct LiveFigures {
  uint64_t bytes = 0;
  uint64_t blocks = 0;
  double growth = 0;  // In bytes, since LiveCounter::restart_growth.
  double bytes_per_second = 0;
  double calls_per_second = 0;

  void operator+=(const LiveFigures& other);
  bool operator==(const LiveFigures&) const = default;
};

// Its times are the watcher's, since an idle ledger does not tell how much has passed.
class LiveCounter final : public Consumer {
 public:
  // Rates are over the time since the mark before the last, so over one to two of these.
  static constexpr uint64_t mark_interval_ns = 5'000'000'000;

  explicit LiveCounter(uint64_t now_ns) : now_ns_(now_ns), older_ns_(now_ns), newer_ns_(now_ns) {}

  // All that has been counted is in the past: it is neither growth nor part of a rate.
  void start(uint64_t now_ns);
  // After each poll.
  void advance(uint64_t now_ns);
  void restart_growth();

  [[nodiscard]] size_t stacks() const { return stacks_.size(); }
  [[nodiscard]] LiveFigures figures(StackIndex stack) const;
  [[nodiscard]] bool has_allocated(StackIndex stack) const { return stacks_[stack].now.calls != 0; }
  [[nodiscard]] std::optional<uint64_t> rss() const { return rss_; }
  // The cause of the first, or empty. The text is the ledger's.
  [[nodiscard]] const std::string& blind_spot() const { return blind_spot_; }

  [[nodiscard]] Interests interests() const override { return {.heap = true}; }
  void other(const ledger::Event& event, bool in_window) override;
  void resumed(const Resumption& resumption) override;
  void heap_changed(const BlockChange& change) override;

 private:
  struct Counts {
    uint64_t bytes = 0;
    uint64_t calls = 0;
  };
  struct Stack {
    Counts now;
    uint64_t blocks = 0;
    uint64_t bytes_at_restart = 0;
    Counts older;  // At the last two marks.
    Counts newer;
  };

  Stack& stack_of(const Block& block);

  std::vector<Stack> stacks_;
  uint64_t now_ns_;
  uint64_t older_ns_;
  uint64_t newer_ns_;
  std::optional<uint64_t> rss_;
  std::string blind_spot_;
};

}  // namespace tinyprof::analyzer
