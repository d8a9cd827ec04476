// Groups the lost blocks under those that head them.
#pragma once

#include <vector>

#include "runner/scan/heap_graph.h"
#include "shared/ledger/model/scan_notes.h"

namespace tinyprof::runner {

ledger::LostBlocks group_lost_blocks(const HeapGraph& graph, const std::vector<bool>& reachable);

}  // namespace tinyprof::runner
