// Sums lost structures by the site of the block that heads them, over the scans of any number of ledgers.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "analyzer/attribution/place.h"
#include "analyzer/attribution/ranking.h"
#include "analyzer/attribution/typed_blocks.h"

namespace tinyprof::analyzer {

struct LeakSite {
  struct Through {
    Place place;
    TypedBlocks blocks;
  };

  Place place;
  TypedBlocks direct;            // The heads.
  Amount indirect;               // What was lost through them,
  std::vector<Through> through;  // and the same by site, the largest first.
  std::vector<Place> callers;    // Of the stack that heads most bytes, innermost first.

  [[nodiscard]] uint64_t bytes() const { return direct.bytes() + indirect.bytes; }
};

class LeakSites {
 public:
  explicit LeakSites(size_t max_callers) : max_callers_(max_callers) {}

  // The profile has been through the LeakFilter.
  void add(const ReplayResult& ledger, const Profile& profile, SiteFinder& finder);

  // The largest first, with what was lost through them.
  [[nodiscard]] std::vector<LeakSite> sites() const;
  [[nodiscard]] Amount indirect() const { return indirect_; }
  // Where the threads that were never joined were started. Each value is their stacks' bytes, and each block a thread.
  [[nodiscard]] const Ranking& unjoined() const { return unjoined_; }
  [[nodiscard]] uint64_t unjoined_threads() const { return unjoined_threads_; }
  // The same as a sentence, safe for a terminal. Empty if there is no such thread.
  [[nodiscard]] std::string unjoined_text() const;

 private:
  struct Head {
    TypedBlocks direct;
    std::map<uint32_t, TypedBlocks> through;  // By place.
    uint64_t costliest = 0;                   // The bytes of the stack that `callers` is from.
    std::vector<Place> callers;
  };

  void add_unjoined(const ReplayResult& ledger, const Profile& profile, SiteFinder& finder);

  size_t max_callers_;
  Places places_;
  std::map<uint32_t, Head> heads_;  // By place.
  Amount indirect_;
  Ranking unjoined_;
  uint64_t unjoined_threads_ = 0;
};

}  // namespace tinyprof::analyzer
