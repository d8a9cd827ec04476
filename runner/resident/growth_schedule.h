// Decides when an image has grown enough for its ledger to be flushed at once, since growth may end in a kill of the
// runner too. It only does arithmetic.
//
// Each flush costs some hundred bytes, so they are paid for from a token bucket. Growth to a size never reached before
// earns its own tokens. A size that only swings or creeps gets one flush in two seconds, and cannot use up the tokens
// that a burst needs.
#pragma once

#include <array>
#include <cstdint>

namespace tinyprof::runner {

class GrowthSchedule {
 public:
  enum class Measure : uint8_t { heap, mapped, rss };

  void set(Measure measure, uint64_t bytes);
  // A flush is due, or will be as soon as the last is long enough ago.
  [[nodiscard]] bool has_grown(uint64_t now_ns) const;
  [[nodiscard]] bool is_due(uint64_t now_ns) const;
  // `for_growth`: because it was due.
  void flushed(uint64_t now_ns, bool for_growth);

 private:
  struct Gauge {
    uint64_t now = 0;
    uint64_t flushed = 0;
    uint64_t lowest = 0;  // These two are since that flush.
    uint64_t highest = 0;
    uint64_t paid_for = 0;             // Tokens have been earned up to this size.
    std::array<uint64_t, 2> recent{};  // The highest before it: in that flush's period, and in the one before.
  };
  static constexpr uint64_t most_tokens = 64;

  [[nodiscard]] uint64_t tokens_at(uint64_t now_ns) const;

  std::array<Gauge, 3> gauges_;  // By measure.
  uint64_t tokens_ = most_tokens;
  uint64_t period_ = 0;  // Of the last flush.
  uint64_t next_flush_ns_ = 0;
  uint64_t burst_end_ns_ = 0;  // Until then any growth counts, so that a burst's last blocks are not left behind.
};

}  // namespace tinyprof::runner
