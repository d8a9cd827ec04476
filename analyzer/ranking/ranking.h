// Sums one cost by call site, over the stacks of any number of ledgers.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "analyzer/costs/profile.h"
#include "analyzer/ranking/place.h"
#include "analyzer/ranking/site_finder.h"

namespace tinyprof::analyzer {

// What one stack costs.
struct Charge {
  StackIndex stack = 0;
  uint32_t thread = 0;  // The kernel's id, or 0.
  uint64_t value = 0;
  uint64_t blocks = 0;  // That make up a value in bytes, or 0 if they were not counted.
};

std::vector<Charge> charges(const Profile& profile, Cost cost);

enum class Grouping : uint8_t { line, function, module, thread };

struct Site {
  Place place;
  uint64_t value = 0;
  uint64_t blocks = 0;
  std::string via;            // The wrapper or library function that its costliest stack called, if any.
  std::vector<Site> callers;  // The costliest first. Those of a module or a thread are its sites.
};

class Ranking {
 public:
  // `depth` is how many levels of callers to keep.
  explicit Ranking(Grouping grouping = Grouping::line, size_t depth = 0);
  // By line. The callers of a site with no name are the nearest functions that have one, and other sites have none.
  static Ranking with_named_callers();
  Ranking(Ranking&&) noexcept;
  Ranking& operator=(Ranking&&) noexcept;
  ~Ranking();

  void add(const Ledger& ledger, SiteFinder& finder, std::span<const Charge> charges);

  // The costliest first, and in the order of their names where they cost the same.
  [[nodiscard]] std::vector<Site> top(size_t max_sites, size_t max_callers = 0) const;
  [[nodiscard]] size_t size() const;
  [[nodiscard]] uint64_t total() const;

 private:
  class Tree;
  std::unique_ptr<Tree> tree_;
};

}  // namespace tinyprof::analyzer
