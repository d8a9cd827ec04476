// Every cost of one ledger, for each stack: the consumer behind the overview, the rankings and the exports.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "analyzer/costs/cost.h"
#include "analyzer/costs/heap_curve.h"
#include "analyzer/costs/scan_chooser.h"
#include "analyzer/costs/timeline.h"
#include "analyzer/replay/consumer.h"

namespace tinyprof::analyzer {

// What has a row of its own in a profile.
enum class Split : uint8_t { by_stack, by_stack_and_thread, by_stack_and_thread_name };

// The StackCosts::thread of the row for a Block::thread.
inline uint32_t row_thread(Split split, const Threads& threads, uint32_t thread) {
  if (split == Split::by_stack) return 0;
  return split == Split::by_stack_and_thread ? thread : threads[thread].namesake;
}

struct StackCosts {
  StackIndex stack = 0;
  uint32_t thread = 0;  // An index into ReplayResult::threads, unless the profile is split only by stack.
  Costs costs;
};

// A block counts if the call that last sized it is in the window. In a sampled run, heap costs are already weighed,
// and `temporary` is 0.
struct Profile {
  std::vector<StackCosts> stacks;  // Those with any cost, in an order that depends only on the ledger.
  Costs totals;
  Split split = Split::by_stack;
  std::optional<ScanFindings> scan;  // That `lost` and `reachable` are from. With none, they are 0 here.
  double calls_variance = 0;         // Of the estimate, in a sampled run.
  bool window_closed = false;        // Otherwise `held` is `leaked`.
  PeakSeqs peak_seqs;
  uint64_t peak_time_ns = 0;
  Timeline heap_by_time;  // Positions are Event::time_ns: all 0 in a ledger of another writer.
  Timeline heap_by_seq;
  HeapCurve curve;  // Empty unless it was asked for.
};

// What one stack costs.
struct Charge {
  StackIndex stack = 0;
  uint32_t thread = 0;  // As StackCosts::thread.
  uint64_t value = 0;
  uint64_t blocks = 0;  // That make up a value in bytes, or 0 if they were not counted.
};

Costs costs_of(const StackCounts& counts);
std::vector<Charge> charges(const Profile& profile, Cost cost);
// `lost`, with each block charged to the stack of the block that heads its structure.
std::vector<Charge> charges_to_heads(const Profile& profile);

// For one replay.
class CostAccumulator final : public Consumer {
 public:
  explicit CostAccumulator(Split split = Split::by_stack);
  ~CostAccumulator() override;

  // Before the replay, for an image of a process tree.
  void keep_curve();
  // Before the replay: charges `peak` after these events, in place of the image's own peak.
  void take_peak_at(PeakSeqs seqs);
  // Before the replay: takes `lost` and `reachable` from this scan, in place of the latest.
  void choose_scan(ScanRequest request);
  // Before the replay: only these costs will be read, so it may skip more.
  void need_only(std::span<const Cost> costs);
  // Before the replay: no checkpoint may stand for events that are there.
  void need_every_round();

  // After the replay.
  Profile take();

  [[nodiscard]] Interests interests() const override;
  void other(const ledger::Event& event, bool in_window) override;
  void heap_changed(const BlockChange& change) override;
  void calls_changed(const CallChanges& calls) override;
  void pages_changed(const PageChange& change) override;
  void scanned(const LostHeap& lost) override;
  void scan_named(uint32_t number, const ledger::ScanNames& names) override;
  void resumed(const Resumption& resumption) override;
  void audit(const Resumption& sums) override;
  void window_closed() override;
  void end(const ReplayResult& ledger) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tinyprof::analyzer
