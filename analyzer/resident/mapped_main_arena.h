// Where glibc may not move the program break, as with glibc.malloc.hugetlb=2, its main arena grows by mmap. Those
// mappings have no header by which the runner could know them.
#pragma once

#include "analyzer/resident/snapshot_state.h"

namespace tinyprof::analyzer {

// Adds them to the snapshot's `arena_heaps`. The state must be complete.
void add_mapped_main_heaps(SnapshotState& state);

}  // namespace tinyprof::analyzer
