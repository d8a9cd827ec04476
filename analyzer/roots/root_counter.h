// Counts each causal tree against its root, as v3's `roots` does.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "analyzer/costs/live_bytes.h"
#include "analyzer/render/rows.h"
#include "analyzer/replay/consumer.h"
#include "analyzer/roots/call_groups.h"

namespace tinyprof::analyzer {

// Fewer than 2^64 events, each of fewer than 2^64 bytes, cannot overflow these counters.
struct TreeMetrics {
  std::array<uint64_t, 3> operations{};  // By layer.
  Wide backing_bytes = 0;
  Wide physical_bytes = 0;
  uint64_t depth = 0;

  [[nodiscard]] uint64_t all_operations() const { return operations[0] + operations[1] + operations[2]; }
  void count(const ledger::Event& event);
  void merge(const TreeMetrics& other);
};

struct Lifetime {
  uint64_t blocks = 0;
  LiveBytes<Wide> bytes;

  // A length is missing before an allocation and after a free.
  void change(std::optional<uint64_t> before, std::optional<uint64_t> after);
};

// What roots can be sorted by, and what a budget can limit.
enum class RootMetric : uint8_t { high_water, backing_bytes, requested_bytes, roots };
constexpr auto names_of(RootMetric) { return name_list("high-water", "backing-bytes", "requested-bytes", "roots"); }

struct RootCounters {
  uint64_t roots = 0;
  Wide requested_bytes = 0;
  TreeMetrics trees;
  Lifetime lifetime;

  // All but the lifetime, whose high water is no sum.
  void merge(const RootCounters& other);
  [[nodiscard]] Wide value(RootMetric metric) const;
};

struct RootSource {
  SourceKey key;
  RootCounters counters;
  uint64_t stacks = 0;
};

class RootCounter final : public Consumer {
 public:
  struct StackCounters : RootCounters {
    Lifetime* source_lifetime = nullptr;
  };
  using Group = StackGroups<StackCounters>::Group;

  [[nodiscard]] Interests interests() const override { return {.operations = true, .root_blocks = true}; }
  void operation(const ledger::Event& event, StackIndex stack, bool in_window) override;
  void root_block_changed(const BlockChange& change) override;
  void end(const ReplayResult& ledger) override;

  // After the replay.
  std::vector<Group>& groups() { return groups_.all(); }
  // Drops the roots that free or resize.
  void keep_allocations();
  RootCounters totals();
  // In the order of their keys.
  std::vector<RootSource> sources(const Stacks& stacks);

 private:
  struct Step {
    uint32_t group;
    std::optional<uint64_t> before;
    std::optional<uint64_t> after;
  };
  void apply_to_source(const Step& step);

  absl::flat_hash_map<uint64_t, TreeMetrics> children_;  // By the id of a parent that has not come yet.
  StackGroups<StackCounters> groups_;
  Lifetime lifetime_;
  std::map<SourceKey, Lifetime> source_lifetimes_;
  // A stack that is defined only after its use has no source yet, and steps must reach a source in order.
  std::vector<Step> postponed_;
};

}  // namespace tinyprof::analyzer
