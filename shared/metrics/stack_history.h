// How the live bytes of each stack changed over a run, in a bounded number of equal steps. The collector and the
// analyzer both keep it here, so a checkpoint's history equals that of a replay.
#pragma once

#include <cstdint>
#include <vector>

#include "shared/base/fields.h"

namespace tinyprof::ledger {

class StackHistory {
 public:
  static constexpr size_t max_steps = 128;
  static constexpr uint64_t shortest_step_ns = uint64_t{1} << 20;

  // The stacks whose live bytes differ between the start and the end of a step, in rising order, and by how much.
  struct Step {
    std::vector<uint32_t> stacks;
    std::vector<int64_t> bytes;
    bool operator==(const Step&) const = default;
    TINYPROF_FIELDS(stacks, bytes);
  };

  // It depends only on the sum for each stack in each step, and on the step that holds the latest time.
  struct State {
    uint64_t step_ns = shortest_step_ns;  // The least power of two that covers the run in `max_steps`.
    std::vector<Step> steps;              // Step i starts at i * step_ns. The last is not over yet.
    bool operator==(const State&) const = default;
    TINYPROF_FIELDS(step_ns, steps);
  };

  StackHistory() = default;
  // Throws the Error InvalidStackHistory if `state` breaks a rule above.
  explicit StackHistory(State state);

  // Stacks are numbered densely: each number up to the highest takes 8 bytes. A time that falls counts as the latest.
  void add(uint64_t time_ns, uint32_t stack, int64_t bytes) {
    extend(time_ns);
    add(stack, bytes);
  }
  // At the latest time.
  void add(uint32_t stack, int64_t bytes) {
    if (stack >= pending_.size() || pending_[stack] == untouched) [[unlikely]] {
      touch(stack);
    }
    pending_[stack] += static_cast<uint64_t>(bytes);
  }
  // The run has lasted until `time_ns`.
  void extend(uint64_t time_ns) {
    if (time_ns > step_last_ns_) [[unlikely]] {
      start_step(time_ns);
    }
  }

  [[nodiscard]] State state() const&;
  [[nodiscard]] State state() &&;  // Without a copy.

 private:
  static constexpr uint64_t untouched = uint64_t{1} << 63;

  void touch(uint32_t stack);
  void start_step(uint64_t time_ns);
  [[nodiscard]] Step last_step() const;

  State state_{.steps = {Step{}}};
  uint64_t step_last_ns_ = shortest_step_ns - 1;
  // By stack: the changes that the last step of `state_` does not have yet. Unsigned, so that a bad ledger's sums wrap.
  std::vector<uint64_t> pending_;
  std::vector<uint32_t> touched_;
};

}  // namespace tinyprof::ledger
