// Follows the size of one image's heap round by round, for a MomentGrid. In a sampled run it is the plain estimate.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzer/costs/heap_curve.h"
#include "analyzer/replay/consumer.h"

namespace tinyprof::analyzer {

// For one replay.
class HeapRounds final : public Consumer {
 public:
  // The first `max_marks` marks each end a round, so that one has a time of its own. The rest of that round is then a
  // few nanoseconds later, which would put it out of step with other images.
  explicit HeapRounds(size_t max_marks = 0) : max_marks_(max_marks) {}

  // The rest is for after the replay.
  HeapCurve curve;
  std::vector<uint64_t> mark_times_ns;  // For the first of ReplayResult::marks.
  std::vector<uint64_t> most_live;      // By stack.

  [[nodiscard]] Interests interests() const override { return {.heap = true}; }
  void other(const ledger::Event& /*event*/, bool /*in_window*/) override { pass_marks(); }
  void heap_changed(const BlockChange& change) override;
  void end(const ReplayResult& ledger) override;

 private:
  void pass_marks();
  void end_round(uint64_t next_ns);

  size_t max_marks_;
  uint64_t time_ns_ = 0;
  ledger::HeapRound round_;
  bool has_changed_ = false;
  std::vector<uint64_t> live_;  // By stack.
};

}  // namespace tinyprof::analyzer
