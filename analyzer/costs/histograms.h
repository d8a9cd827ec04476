// How large blocks were, and how long they lived.
#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "analyzer/render/output.h"
#include "analyzer/replay/block_table.h"
#include "analyzer/replay/consumer.h"
#include "shared/metrics/sample_weight.h"

namespace tinyprof::analyzer {

// A resize ends one block and begins another, so each histogram adds up to the cost `calls`.
struct Histograms {
  // Lifetimes are in events where the ledger has no times.
  enum class Axis : uint8_t { size, temporary, nanoseconds, events, never_freed };
  using Bin = ledger::Amount;

  // By axis and by the highest value in the bin.
  std::map<std::pair<Axis, uint64_t>, Bin> bins;

  void write(Output& out) const;
};

// For one replay.
class HistogramCounter final : public Consumer {
 public:
  // After the replay.
  void add_to(Histograms& histograms, const std::function<bool(StackIndex)>& wanted) const;

  [[nodiscard]] Interests interests() const override { return {.heap = true, .past = Past::all}; }
  void heap_changed(const BlockChange& change) override;
  void end(const ReplayResult& ledger) override;

 private:
  struct Birth {
    uint64_t moment = 0;
    uint64_t len = 0;
    StackIndex stack = 0;
  };

  void count(uint64_t key, StackIndex stack, uint64_t len, Histograms::Axis axis, uint64_t highest = 0);
  BlockTable<Birth> births_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, Histograms::Bin> bins_;  // By stack and axis, and highest value.
};

}  // namespace tinyprof::analyzer
