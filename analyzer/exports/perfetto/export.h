// `export --to perfetto`. See docs/exports.md.
#pragma once

#include "analyzer/figures/query.h"
#include "analyzer/render/compressed_output.h"

namespace tinyprof::analyzer {

void export_perfetto(const Query& query, Compression compression, const std::filesystem::path& file);

}  // namespace tinyprof::analyzer
