// `export --to html` and `diff --to html`. Each throws Error. See docs/page.md.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "analyzer/commands/compare/commands.h"
#include "analyzer/figures/query.h"

namespace tinyprof::analyzer {

struct PageOptions {
  std::filesystem::path file;
  std::vector<std::string> source_folders;
};

void export_html(const Query& query, const PageOptions& page);
void export_diff_html(const DiffOptions& diff, const PageOptions& page);

}  // namespace tinyprof::analyzer
