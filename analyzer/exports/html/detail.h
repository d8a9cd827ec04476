// One image's part of the page, cut down until it fits a number of bytes.
#pragma once

#include <vector>

#include "analyzer/exports/html/flames.h"
#include "analyzer/exports/html/sites.h"

namespace tinyprof::analyzer::html {

// What one replay has given. It must outlive a DetailMaker.
struct Replayed {
  const ReplayResult& ledger;
  const Profile& profile;
  const CausalShapes& causal;
  std::vector<TimelinePoint> rss;
  std::vector<ResidentView> resident;
};

class DetailMaker {
 public:
  DetailMaker(const Replayed& replayed, const Wrappers& wrappers);

  Detail within(size_t max_bytes);

 private:
  // `frames` is for each flame graph. The limit on sites follows from it.
  Detail with_limit(size_t frames);

  const Replayed& replayed_;
  std::vector<Cost> costs_;
  Flames flames_;
  Sites sites_;
};

}  // namespace tinyprof::analyzer::html
