// The flame graphs of one ledger: its stacks merged by function, and cut down to their largest frames.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzer/costs/profile.h"
#include "analyzer/exports/html/page.h"
#include "analyzer/exports/html/strings.h"
#include "analyzer/exports/path_tree.h"

namespace tinyprof::analyzer::html {

class Flames {
 public:
  Flames(const Ledger& ledger, const Profile& profile);

  // Keeps the `limit` largest frames. Each caller of some that do not fit gets one frame that stands for them all.
  Flame flame(Cost cost, size_t limit, Strings& strings) const;

 private:
  const Profile& profile_;
  Strings names_;
  PathTree tree_;
  std::vector<uint32_t> leaves_;  // For each of the profile's stacks.
};

}  // namespace tinyprof::analyzer::html
