// The page's views of resident memory.
#pragma once

#include <vector>

#include "analyzer/attribution/site_finder.h"
#include "analyzer/exports/html/page.h"
#include "analyzer/resident/tracker.h"

namespace tinyprof::analyzer::html {

std::vector<At> resident_moments();
// `tracker` has followed those moments.
std::vector<ResidentView> resident_views(const ResidentTracker& tracker, const ReplayResult& ledger,
                                         SiteFinder& finder);

}  // namespace tinyprof::analyzer::html
