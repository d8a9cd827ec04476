// How large blocks were, and how long they lived.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "analyzer/render/output.h"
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
  HistogramCounter();
  ~HistogramCounter() override;

  // After the replay.
  void add_to(Histograms& histograms, const std::function<bool(StackIndex)>& wanted) const;

  [[nodiscard]] Interests interests() const override { return {.heap = true}; }
  void begin(const ReplayResult& ledger) override;
  void heap_changed(const BlockChange& change) override;
  void end(const ReplayResult& ledger) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tinyprof::analyzer
