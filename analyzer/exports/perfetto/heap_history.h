// Running totals of allocations and frees for each stack, as they stood at the heap's peak and at the end.
// Perfetto's heap dumps need these, where a Profile has only what was live at the peak.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzer/costs/accumulator.h"
#include "analyzer/costs/live_bytes.h"
#include "analyzer/replay/consumer.h"

namespace tinyprof::analyzer::perfetto {

// A resize is a free and an allocation.
struct RunningTotals {
  Amount allocated;
  Amount freed;

  void operator+=(const RunningTotals& other) {
    allocated += other.allocated;
    freed += other.freed;
  }
};

// A ledger of another writer has no times, so its sequence numbers stand in for them.
inline uint64_t time_of(const ReplayResult& ledger, const ledger::Event& event) {
  return ledger.process ? event.time_ns : event.seq;
}

class HeapHistory final : public Consumer {
 public:
  using Account = WithPeak<RunningTotals>;

  // After the replay, and before the rest. What the profile does not call leaked becomes freed at the end, and in a
  // sampled run, or one whose past was dropped, the peak becomes the profile's.
  void agree_with(const Profile& profile);
  // Accounts are by StackIndex.
  [[nodiscard]] const std::vector<Account>& accounts() const { return accounts_; }
  [[nodiscard]] uint64_t peak_time_ns() const { return peak_time_ns_; }
  [[nodiscard]] uint64_t live_bytes() const { return live_.now; }

  [[nodiscard]] Interests interests() const override { return {.heap = true}; }
  void heap_changed(const BlockChange& change) override;
  void resumed(const Resumption& resumption) override;
  void end(const ReplayResult& ledger) override;

 private:
  RunningTotals& totals(StackIndex stack);

  std::vector<Account> accounts_;
  LiveBytes<> live_;
  uint64_t peak_time_ns_ = 0;
  bool lacks_past_ = false;
};

}  // namespace tinyprof::analyzer::perfetto
