// Merges the causal trees that begin at one stack with one call into a single tree with counts.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "analyzer/exports/html/page.h"
#include "analyzer/replay/consumer.h"

namespace tinyprof::analyzer::html {

struct CausalShape {
  CausalCall root;
  bool frees = false;
  uint64_t page_bytes = 0;
  uint64_t example_operation = 0;  // The root with the most page bytes, and then the most bytes.
  std::pair<uint64_t, uint64_t> example_weight;

  void merge(const CausalShape& other);
};

// Leaves out roots with no children, and frees that do not reach the kernel.
class CausalShapes final : public Consumer {
 public:
  using Key = std::pair<StackIndex, std::string_view>;
  static constexpr uint8_t max_depth = 8;

  [[nodiscard]] const absl::flat_hash_map<Key, CausalShape>& shapes() const { return shapes_; }

  [[nodiscard]] Interests interests() const override { return {.operations = true}; }
  void operation(const ledger::Event& event, StackIndex stack, bool in_window) override;

 private:
  struct Descendant {
    std::string_view call;
    uint64_t bytes = 0;
    ledger::Layer layer = {};
    uint8_t depth = 0;
  };
  using Descendants = absl::InlinedVector<Descendant, 2>;  // Each before its own.

  void add_root(const ledger::Event& event, StackIndex stack, const Descendants& descendants);

  absl::flat_hash_map<uint64_t, Descendants> waiting_;  // By the id of a parent, which comes after its children.
  absl::flat_hash_map<Key, CausalShape> shapes_;
};

}  // namespace tinyprof::analyzer::html
