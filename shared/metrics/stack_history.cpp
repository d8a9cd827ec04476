#include "shared/metrics/stack_history.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "shared/base/error.h"

namespace tinyprof::ledger {
namespace {

using Step = StackHistory::Step;

void append(Step& step, uint32_t stack, uint64_t bytes) {
  if (bytes == 0) return;
  step.stacks.push_back(stack);
  step.bytes.push_back(static_cast<int64_t>(bytes));
}

Step sum_of(const Step& one, const Step& other) {
  Step sum;
  size_t in_one = 0;
  size_t in_other = 0;
  const auto next_stack = [](const Step& step, size_t index) {
    return index < step.stacks.size() ? uint64_t{step.stacks[index]} : UINT64_MAX;
  };
  while (in_one < one.stacks.size() || in_other < other.stacks.size()) {
    const uint64_t stack = std::min(next_stack(one, in_one), next_stack(other, in_other));
    uint64_t bytes = 0;
    if (next_stack(one, in_one) == stack) bytes += static_cast<uint64_t>(one.bytes[in_one++]);
    if (next_stack(other, in_other) == stack) bytes += static_cast<uint64_t>(other.bytes[in_other++]);
    append(sum, static_cast<uint32_t>(stack), bytes);
  }
  sum.stacks.shrink_to_fit();
  sum.bytes.shrink_to_fit();
  return sum;
}

void double_step(StackHistory::State& state) {
  std::vector<Step>& steps = state.steps;
  if (steps.size() % 2 != 0) steps.emplace_back();
  for (size_t index = 0; index < steps.size(); index += 2) {
    steps[index / 2] = sum_of(std::exchange(steps[index], {}), std::exchange(steps[index + 1], {}));
  }
  steps.resize(steps.size() / 2);
  state.step_ns *= 2;
}

// It wraps to UINT64_MAX for the last step that there can be.
uint64_t last_ns_of(const StackHistory::State& state) { return state.steps.size() * state.step_ns - 1; }

bool is_valid(const StackHistory::State& state) {
  const auto is_valid_step = [](const Step& step) {
    return step.stacks.size() == step.bytes.size() &&
           std::ranges::adjacent_find(step.stacks, std::greater_equal()) == step.stacks.end();
  };
  return std::has_single_bit(state.step_ns) && state.step_ns >= StackHistory::shortest_step_ns &&
         state.step_ns - 1 <= UINT64_MAX / StackHistory::max_steps && !state.steps.empty() &&
         state.steps.size() <= StackHistory::max_steps && std::ranges::all_of(state.steps, is_valid_step);
}

}  // namespace

StackHistory::StackHistory(State state) : state_(std::move(state)), step_last_ns_(last_ns_of(state_)) {
  if (!is_valid(state_)) throw Error("InvalidStackHistory", "the history of the stacks has a malformed step");
}

void StackHistory::touch(uint32_t stack) {
  if (stack >= pending_.size()) pending_.resize(size_t{stack} + 1, untouched);
  pending_[stack] = 0;
  touched_.push_back(stack);
}

Step StackHistory::last_step() const {
  std::vector<uint32_t> changed;
  std::ranges::copy_if(touched_, std::back_inserter(changed), [&](uint32_t stack) { return pending_[stack] != 0; });
  std::ranges::sort(changed);
  Step pending;
  for (const uint32_t stack : changed) append(pending, stack, pending_[stack]);
  return sum_of(state_.steps.back(), pending);
}

void StackHistory::start_step(uint64_t time_ns) {
  state_.steps.back() = last_step();
  for (const uint32_t stack : touched_) pending_[stack] = untouched;
  touched_.clear();
  while (time_ns / state_.step_ns >= max_steps) double_step(state_);
  state_.steps.resize(time_ns / state_.step_ns + 1);
  step_last_ns_ = last_ns_of(state_);
}

StackHistory::State StackHistory::state() const& {
  State state = state_;
  state.steps.back() = last_step();
  return state;
}

StackHistory::State StackHistory::state() && {
  state_.steps.back() = last_step();
  return std::move(state_);
}

}  // namespace tinyprof::ledger
