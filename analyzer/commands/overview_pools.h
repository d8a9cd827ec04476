// The overview's lines on pools that hold much: the top site of what is live at the end, and of the pool's peak.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzer/attribution/ranking.h"
#include "analyzer/figures/pools.h"

namespace tinyprof::analyzer {

struct PoolSites {
  struct Finding {
    Cost cost;  // `leaked` or `peak`.
    uint64_t total = 0;
    Site site;
  };

  // Replays the recording once more for each pool that may hold much, as `top --pool` does. The largest comes first.
  static std::vector<PoolSites> of(const Query& query, const TreeProfiler& heap, const PoolRefills& refills);

  // Whole lines, styled for `out`.
  [[nodiscard]] std::string text(const Output& out) const;
  void write_jsonl(Output& out) const;

  std::string name;
  std::vector<Finding> findings;  // Never none.
  bool took_most_of_heap = false;
  std::string command;  // That ranks the first finding.
};

}  // namespace tinyprof::analyzer
