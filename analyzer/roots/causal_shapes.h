// Merges the causal trees that begin at one stack with one call into a single tree with counts.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "analyzer/replay/consumer.h"
#include "shared/base/fields.h"

namespace tinyprof::analyzer {

// All the calls of one kind at one place in a tree.
struct CausalCall {
  std::string call;
  std::string layer;
  uint64_t count = 0;
  uint64_t bytes = 0;
  std::vector<CausalCall> children;
  TINYPROF_FIELDS(call, layer, count, bytes, children);
};

// "malloc", "mmap"; or "alloc" and the like where the ledger does not tell.
std::string_view call_name(const ledger::Event& event);

struct CausalShape {
  CausalCall root;
  bool frees = false;
  uint64_t page_bytes = 0;
  uint64_t example_operation = 0;  // The root with the most page bytes, and then the most bytes.
  std::pair<uint64_t, uint64_t> example_weight;

  void merge(const CausalShape& other);
};

class CausalShapes final : public Consumer {
 public:
  using Key = std::pair<StackIndex, std::string_view>;
  static constexpr uint8_t max_depth = 8;

  // `notable` leaves out roots with no children, and frees that do not reach the kernel.
  enum class Roots : uint8_t { notable, allocations, all };
  explicit CausalShapes(Roots roots = Roots::notable) : roots_(roots) {}

  [[nodiscard]] std::map<Key, const CausalShape*> shapes() const {
    std::map<Key, const CausalShape*> in_order;
    for (const auto& [key, shape] : shapes_) in_order.emplace(key, &shape);
    return in_order;
  }

  [[nodiscard]] Interests interests() const override { return {.operations = true}; }
  void operation(const ledger::Event& event, StackIndex stack, bool in_window) override;

 private:
  struct Descendant {
    std::string_view call;
    uint64_t bytes = 0;
    ledger::Layer layer = {};
    uint8_t depth = 0;
  };
  using Descendants = absl::InlinedVector<Descendant, 2>;  // In pre-order: each call comes before its descendants.

  void add_root(const ledger::Event& event, StackIndex stack, const Descendants& descendants);

  Roots roots_;
  absl::flat_hash_map<uint64_t, Descendants> waiting_;  // By the id of a parent, which comes after its children.
  absl::flat_hash_map<Key, CausalShape> shapes_;
};

}  // namespace tinyprof::analyzer
