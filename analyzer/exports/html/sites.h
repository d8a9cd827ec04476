// The call sites of one ledger, with all their costs and their causal trees.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "analyzer/attribution/site_finder.h"
#include "analyzer/costs/accumulator.h"
#include "analyzer/exports/html/page.h"
#include "analyzer/exports/numbering.h"
#include "analyzer/roots/causal_shapes.h"

namespace tinyprof::analyzer::html {

class Sites {
 public:
  Sites(const ReplayResult& ledger, const Wrappers& wrappers, const Profile& profile, const CausalShapes& causal);

  [[nodiscard]] size_t size() const { return sites_.size(); }
  [[nodiscard]] size_t tree_count() const { return trees_.size(); }

  // The sites that are among the `limit` largest by any of the costs.
  std::vector<SiteRow> rows(std::span<const Cost> costs, size_t limit, Strings& strings);
  std::vector<CausalTree> trees(size_t limit, Strings& strings) const;

 private:
  using Label = std::array<uint32_t, 2>;  // A function and a location, in `names_`.
  struct LabelledSite {
    Label place{};
    Costs costs;
    const StackCosts* heaviest = nullptr;
  };

  Label label_at(FramePosition position);
  Label copied(Label place, Strings& strings) const;
  void merge_trees(const CausalShapes& causal);

  const ReplayResult& ledger_;
  SiteFinder finder_;
  Strings names_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, Label> places_;
  std::vector<LabelledSite> sites_;
  std::vector<std::pair<Label, CausalShape>> trees_;  // The largest first.
};

}  // namespace tinyprof::analyzer::html
