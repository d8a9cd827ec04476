// Writes the stacks and the cohorts of a view as columns of small numbers, and prunes them until the view fits.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzer/exports/html/frame_list.h"
#include "analyzer/stack_model/cohorts.h"

namespace tinyprof::analyzer::html {

// The first tries, for a view of so many bytes.
size_t node_limit_for(size_t max_bytes);
size_t cohort_limit_for(size_t max_bytes);

// What lets a view's time be selected.
struct SelectableTime {
  CohortTable& cohorts;
  std::vector<uint64_t> seqs;  // By point of the grid: the event that names it to the command line, or 0.
};

// Fills in the stacks, the values of the costs and the chart's moments. `time` may be null.
std::string packed_within(const View& view, const Pruning& pruning, const SelectableTime* time, FrameList& frames,
                          size_t max_bytes);

}  // namespace tinyprof::analyzer::html
