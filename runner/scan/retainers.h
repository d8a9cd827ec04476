// Finds what holds each reachable block: the heap's dominator tree, summed by stack, below named roots.
#pragma once

#include "runner/scan/heap_graph.h"
#include "runner/symbolizer/symbolizer.h"
#include "shared/ledger/model/scan_notes.h"

namespace tinyprof::runner {

// Fills in `roots` and `retainers`. `types` must be there. The graph is of no use afterwards.
void add_retainers(HeapGraph& graph, const ImageSymbolizer::VariableAt& variable_at, ledger::ScanNames& names);

}  // namespace tinyprof::runner
