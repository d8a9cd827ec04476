// `export --to html`. See docs/exports.md.
#pragma once

#include "analyzer/figures/query.h"

namespace tinyprof::analyzer {

void export_html(const Query& query, const std::filesystem::path& file);

}  // namespace tinyprof::analyzer
