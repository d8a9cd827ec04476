// What annotated allocators were asked for, beside what they took from the heap and the kernel to serve it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "analyzer/costs/cost.h"
#include "analyzer/costs/live_bytes.h"
#include "analyzer/replay/consumer.h"
#include "shared/base/range_map.h"

namespace tinyprof::analyzer {

// Of all the allocators that have one label and kind, such as an arena for each request.
struct AllocatorCosts {
  struct Flow : LiveBytes<> {
    uint64_t bytes = 0;  // In all.
    void add(uint64_t amount) {
      checked_add(bytes, amount);
      LiveBytes::add(amount);
    }
  };

  std::string label;
  ledger::Producer producer = {};
  uint64_t calls = 0;
  Flow asked;
  Flow taken;

  // The memory that it still holds at the end beyond its live blocks.
  [[nodiscard]] uint64_t retained() const { return taken.now - std::min(taken.now, asked.now); }
};

class AllocatorCounter final : public Consumer {
 public:
  [[nodiscard]] Interests interests() const override {
    return {.owned_blocks = true, .annotated_blocks = true, .past = Past::blocks};
  }
  void resumed(const Resumption& resumption) override { lacks_past_ |= resumption.in_window; }
  void other(const ledger::Event& event, bool in_window) override;
  void annotated_block_changed(const BlockChange& change) override;
  void owned_block_changed(const BlockChange& change) override;
  void annotated_call_ended(const ledger::Event& event) override;
  void pages_changed(const PageChange& change) override;

  // Those that were used, the costliest first. None if events that they need have been dropped.
  [[nodiscard]] std::vector<AllocatorCosts> used() const;
  // The allocator for which this stack took blocks or mappings, or null.
  [[nodiscard]] const AllocatorCosts* refilled_by(StackIndex stack) const;

 private:
  // What an unfinished call has taken from the heap. Its allocator is known only when its own event comes.
  struct OpenCall {
    AllocatorCosts::Flow taken;
    std::vector<uint64_t> keys;
    std::vector<StackIndex> stacks;
  };
  // One of the two is set.
  struct Owner {
    AllocatorCosts* costs = nullptr;
    uint64_t open_call = 0;
  };

  AllocatorCosts& costs_of(const ledger::Event& call);
  AllocatorCosts& group(const std::string& label, ledger::Producer producer);

  std::map<std::pair<std::string, ledger::Producer>, AllocatorCosts> groups_;
  absl::flat_hash_map<uint32_t, AllocatorCosts*> by_id_;
  absl::flat_hash_map<uint64_t, OpenCall> open_calls_;  // By operation id.
  absl::flat_hash_map<uint64_t, Owner> owners_;         // By the block's key.
  absl::flat_hash_map<StackIndex, const AllocatorCosts*> refills_;
  RangeMap<AllocatorCosts*> mappings_;
  bool lacks_past_ = false;
};

}  // namespace tinyprof::analyzer
