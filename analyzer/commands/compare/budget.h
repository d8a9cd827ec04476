// v3's budget file: limits on the totals and the sources of the `roots` report.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/roots/root_counter.h"

namespace tinyprof::analyzer {

struct Budget {
  // Of roots, root_requested_bytes, backing_requested_bytes and high_water_live_bytes.
  using Maxima = std::array<std::optional<Wide>, 4>;

  struct Rule {
    std::string name;
    std::array<std::string, 3> selectors;  // In the site's function, the caller's, and the caller's owner's.
    Wide min_sources = 1;
    Wide max_sources = 1;
    Maxima maxima;
  };

  struct Check {
    std::string scope;  // "totals", or a rule's name.
    std::string_view metric;
    Wide actual = 0;
    std::optional<Wide> min;
    Wide max = 0;
    std::vector<std::pair<const RootSource*, Wide>> culprits;  // If it fails, the largest sources.
    [[nodiscard]] bool passes() const { return actual >= min.value_or(0) && actual <= max; }
  };

  explicit Budget(const std::filesystem::path& path);  // Throws Error.

  [[nodiscard]] std::vector<Check> check(const ReplayResult& ledger, const RootCounters& all,
                                         const std::vector<RootSource>& sources) const;

  std::string name;
  Maxima totals;
  std::vector<Rule> rules;
};

}  // namespace tinyprof::analyzer
