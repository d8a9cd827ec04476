// Which allocation functions each stack called. A stack ends at the caller, but a suppression may name the function.
#pragma once

#include <bitset>
#include <vector>

#include "analyzer/replay/consumer.h"
#include "shared/checkpoint/checkpoint.h"

namespace tinyprof::analyzer {

// For one replay.
class CalledFunctions final : public Consumer {
 public:
  // By Call. A stack has several if its site calls through a pointer, or a wrapper that ends in different calls.
  using Calls = std::bitset<call_count>;

  [[nodiscard]] Calls of(StackIndex stack) const { return stack < calls_.size() ? calls_[stack] : Calls(); }

  [[nodiscard]] Interests interests() const override { return {.heap = true, .past = Past::blocks}; }
  // A checkpoint's blocks tell only the family of their function.
  void resumed(const Resumption& resumption) override {
    calls_.clear();
    if (resumption.heap == nullptr) return;
    for (const auto& sums : resumption.heap->stacks) calls_.emplace_back(sums.called);
  }
  void heap_changed(const BlockChange& change) override {
    if (change.after == nullptr) return;
    if (change.after->stack >= calls_.size()) calls_.resize(size_t{change.after->stack} + 1);
    calls_[change.after->stack].set(static_cast<size_t>(change.event.call));
  }

 private:
  std::vector<Calls> calls_;
};

}  // namespace tinyprof::analyzer
