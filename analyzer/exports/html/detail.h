// One image's part of the page, cut down until it fits a number of bytes.
#pragma once

#include <vector>

#include "analyzer/attribution/site_finder.h"
#include "analyzer/exports/html/page.h"
#include "analyzer/resident/tracker.h"

namespace tinyprof::analyzer::html {

// What one replay has given.
struct Replayed {
  const ReplayResult& ledger;
  const Profile& profile;
  const CausalShapes& causal;
  std::vector<TimelinePoint> rss;
  std::vector<ResidentView> resident;
  bool has_net = false;
};

ImageViews views_within(const Replayed& replayed, const Wrappers& wrappers, size_t max_bytes);

std::vector<At> resident_moments();
// `tracker` has followed those moments.
std::vector<ResidentView> resident_views(const ResidentTracker& tracker, const ReplayResult& ledger,
                                         SiteFinder& finder);

}  // namespace tinyprof::analyzer::html
