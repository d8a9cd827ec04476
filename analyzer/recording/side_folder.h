// `tinyprof-run -o FILE.jsonl` puts the command's own ledger in FILE.jsonl, and the rest of the run in FILE.jsonl.d.
#pragma once

#include <filesystem>
#include <string>

#include "analyzer/recording/recording.h"

namespace tinyprof::analyzer {

std::filesystem::path side_folder_of(const std::filesystem::path& file);
// The FILE beside this FILE.d, or nothing.
std::filesystem::path ledger_beside(const std::filesystem::path& folder);

// If the recording is such a FILE alone and the run had other processes, a line that says where they are.
std::string rest_of_run(const Recording& recording);

}  // namespace tinyprof::analyzer
