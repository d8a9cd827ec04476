// The flame graphs of one ledger: its stacks merged by function, and cut down to their largest frames.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzer/attribution/label_tree.h"
#include "analyzer/costs/accumulator.h"
#include "analyzer/exports/html/page.h"
#include "analyzer/exports/numbering.h"

namespace tinyprof::analyzer::html {

class Flames {
 public:
  Flames(const ReplayResult& ledger, const Profile& profile);

  // Keeps the `limit` largest frames. Each caller of some that do not fit gets one frame that stands for them all.
  Flame flame(Cost cost, size_t limit, Strings& strings) const;

 private:
  const Profile& profile_;
  Strings names_;
  LabelTree tree_;
  std::vector<uint32_t> leaves_;  // For each of the profile's stacks.
};

}  // namespace tinyprof::analyzer::html
