// The overview's short lists of call sites: the leaks, and those by peak, by what is live at the end and by calls.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "analyzer/attribution/ranking.h"
#include "analyzer/figures/runtime_flags.h"
#include "analyzer/figures/tree_profiler.h"
#include "analyzer/render/output.h"
#include "shared/base/table.h"

namespace tinyprof::analyzer {

// A whole line: "Top sites by peak (3 of 40)".
std::string list_heading(const Output& out, std::string_view title, size_t listed, size_t count);

// The columns that the overview's lists of sites have, and a site's cells for all but the last, which is for a remark.
Table site_table();
std::vector<std::string> site_cells(Cost cost, const Site& site, uint64_t total);

class OverviewSites {
 public:
  OverviewSites();

  // Part of a TreeProfiler's charger. After the last call to it, call rank().
  void add(const ImageProfile& image, SiteFinder& finder, std::span<const Cost> costs);
  void rank();
  // Drops the other lists, or all.
  void keep_only(std::optional<Cost> cost);

  // Whole lines, styled for `out`. To fit `room` lines, lists are shortened down to one site, and the third may go.
  [[nodiscard]] std::string text(const Output& out, size_t room) const;
  void write_jsonl(Output& out) const;
  // What node or Java must be given for the sites of the peak to be their own functions.
  void write_missing_flags(Output& out) const { missing_flags_.write(out, Cost::peak, peak_); }
  // The file of the first site that is listed without a name, or empty. Safe for a terminal.
  [[nodiscard]] std::string unnamed_module() const;

 private:
  struct List {
    Cost cost;
    Ranking ranking = Ranking::with_named_callers();
    uint64_t cut_short = 0;
    std::vector<Site> sites = {};  // One with no name has the named caller through which most of it came.
  };

  std::vector<List> lists_;
  MissingRuntimeFlags missing_flags_;
  uint64_t peak_ = 0;
};

}  // namespace tinyprof::analyzer
