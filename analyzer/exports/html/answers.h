// What `leaks`, `retainers` and `timeline` say of one image or of several, for the page.
#pragma once

#include <optional>

#include "analyzer/attribution/leak_sites.h"
#include "analyzer/attribution/retainer_tree.h"
#include "analyzer/attribution/site_histories.h"
#include "analyzer/exports/html/frame_list.h"
#include "analyzer/figures/tree_profiler.h"

namespace tinyprof::analyzer::html {

// The latest scan of the image that has retainers. This may replay it again.
std::optional<ScanFindings> scan_with_retainers(Analysis& analysis, const ImageProfile& image);

// "N of M things; tinyprof-analyze REPORT has them all.", unless all are kept.
void note_cut(View& view, size_t kept, size_t all, std::string_view what, std::string_view report);

class AnswerMaker {
 public:
  void add(const ImageProfile& image, SiteFinder& finder, const std::optional<HistoryCounter::Result>& history,
           const std::optional<ScanFindings>& with_retainers);
  // `max_rows` is for each list.
  void fill(View& view, FrameList& frames, size_t max_rows) const;

 private:
  static constexpr size_t max_callers = 8;

  void fill_leaks(View& view, FrameList& frames, size_t max_rows) const;
  void fill_growth(View& view, FrameList& frames, size_t max_rows) const;
  void fill_retainers(View& view, FrameList& frames, size_t max_rows) const;

  LeakSites leaks_{max_callers};
  SiteHistories histories_;
  RetainerTree retainers_;
  std::vector<uint64_t> retainer_scans_ns_;
};

}  // namespace tinyprof::analyzer::html
