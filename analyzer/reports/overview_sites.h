// The overview's short lists of call sites: by peak, by leaks and by calls.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "analyzer/costs/profile.h"
#include "analyzer/output/output.h"
#include "analyzer/ranking/ranking.h"

namespace tinyprof::analyzer {

// A whole line: "Top sites by peak (3 of 40)".
std::string list_heading(const Output& out, std::string_view title, size_t listed, size_t count);

class OverviewSites {
 public:
  OverviewSites() = default;
  OverviewSites(const Ledger& ledger, const Profile& profile, const Wrappers& wrappers);

  // Whole lines, styled for `out`. Lists are shortened to fit `room` lines, but not below two sites.
  [[nodiscard]] std::string text(const Output& out, size_t room) const;
  void write_jsonl(Output& out) const;
  // The file of the first site that is listed without a name, or empty. Safe for a terminal.
  [[nodiscard]] std::string unnamed_module() const;

 private:
  struct Entry {
    Site site;
    // For a site with no name: the nearest named caller through which most of it came, and how much did.
    Place under;
    uint64_t under_value = 0;
  };

  struct List {
    Cost cost;
    std::vector<Entry> entries;
    size_t sites = 0;  // With those left out.
    uint64_t total = 0;
  };

  static void find_named_callers(List& list, const Ledger& ledger, SiteFinder& finder, std::span<const Charge> charges);

  std::vector<List> lists_;
};

}  // namespace tinyprof::analyzer
