// The call sites of one ledger, with all their costs and their causal trees.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "analyzer/costs/causal_shapes.h"
#include "analyzer/costs/profile.h"
#include "analyzer/exports/html/strings.h"
#include "analyzer/ranking/site_finder.h"

namespace tinyprof::analyzer::html {

class Sites {
 public:
  Sites(const Ledger& ledger, const Wrappers& wrappers, const Profile& profile, const CausalShapes& causal);

  [[nodiscard]] size_t size() const { return sites_.size(); }
  [[nodiscard]] size_t tree_count() const { return trees_.size(); }

  // The sites that are among the `limit` largest by any of the costs.
  std::vector<SiteRow> rows(std::span<const Cost> costs, size_t limit, Strings& strings);
  std::vector<CausalTree> trees(size_t limit, Strings& strings) const;

 private:
  using Place = std::array<uint32_t, 2>;  // A function and a location, in `names_`.
  struct Site {
    Place place{};
    Costs costs;
    const StackCosts* heaviest = nullptr;
  };

  Place place_at(FramePosition position);
  Place copied(Place place, Strings& strings) const;
  void merge_trees(const CausalShapes& causal);

  const Ledger& ledger_;
  SiteFinder finder_;
  Strings names_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, Place> places_;
  std::vector<Site> sites_;
  std::vector<std::pair<Place, CausalShape>> trees_;  // The largest first.
};

}  // namespace tinyprof::analyzer::html
