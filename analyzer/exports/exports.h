// The exports that need one file of code. Each writes to `file`, where `-` is standard output, and throws Error. See
// docs/exports.md.
#pragma once

#include <filesystem>

#include "analyzer/figures/query.h"

namespace tinyprof::analyzer {

void export_folded(const CostQuery& query, const std::filesystem::path& file);
// With `one_cost` that is the only sample type. Otherwise it gives the inuse_ figures of a heap profile.
void export_pprof(const CostQuery& query, bool one_cost, const std::filesystem::path& file);
void export_jsonl(const RecordingRequest& request, const std::filesystem::path& file);

}  // namespace tinyprof::analyzer
