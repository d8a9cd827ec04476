// Running totals of allocations and frees for each stack, as they stood at the heap's peak and at the end.
// Perfetto's heap dumps need these, where a Profile has only what was live at the peak.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzer/costs/profile.h"
#include "analyzer/replay/consumer.h"

namespace tinyprof::analyzer::perfetto {

// A resize is a free and an allocation.
struct RunningTotals {
  uint64_t allocated = 0;
  uint64_t freed = 0;
  uint64_t allocations = 0;
  uint64_t frees = 0;

  RunningTotals& operator+=(const RunningTotals& other);
};

// A ledger of another writer has no times, so its sequence numbers stand in for them.
inline uint64_t time_of(const Ledger& ledger, const ledger::Event& event) {
  return ledger.process ? event.time_ns : event.seq;
}

class HeapHistory final : public Consumer {
 public:
  struct Account {
    RunningTotals at_end;
    RunningTotals at_peak;
    uint64_t saved_for_peak = 0;  // An account saves its totals when it first changes after a new peak.
  };

  // After the replay, and before the rest. What the profile does not call leaked becomes freed at the end, and in a
  // sampled run the peak becomes the profile's estimate.
  void agree_with(const Profile& profile);
  // Accounts are by StackIndex.
  [[nodiscard]] const std::vector<Account>& accounts() const { return accounts_; }
  [[nodiscard]] uint64_t peak_time_ns() const { return peak_time_ns_; }
  [[nodiscard]] uint64_t live_bytes() const { return live_bytes_; }

  [[nodiscard]] Interests interests() const override { return {.heap = true}; }
  void begin(const Ledger& ledger) override { ledger_ = &ledger; }
  void heap_changed(const BlockChange& change) override;
  void end(const Ledger& ledger) override;

 private:
  RunningTotals& totals(StackIndex stack);
  void add(uint64_t key, const Block& block);
  void remove(uint64_t key, const Block& block);

  const Ledger* ledger_ = nullptr;
  std::vector<Account> accounts_;
  uint64_t live_bytes_ = 0;
  uint64_t peak_bytes_ = 0;
  uint64_t peak_time_ns_ = 0;
};

}  // namespace tinyprof::analyzer::perfetto
