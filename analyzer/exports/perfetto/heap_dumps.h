// An image's native heap profiles, at its peak and at its end.
#pragma once

#include "analyzer/exports/perfetto/heap_history.h"
#include "analyzer/exports/perfetto/sequence.h"
#include "shared/ledger/model/receipt.h"

namespace tinyprof::analyzer::perfetto {

// `sequence` must be new: the importer remembers totals for each sequence.
void write_heap_dumps(Sequence& sequence, const Receipt::Process& process, const ReplayResult& ledger,
                      const HeapHistory& history);

}  // namespace tinyprof::analyzer::perfetto
