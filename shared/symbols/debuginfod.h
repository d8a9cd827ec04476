// Downloads debug files from the servers in DEBUGINFOD_URLS.
#pragma once

#include <filesystem>
#include <string>

namespace tinyprof::symbols {

// Throws Error if the client library is not installed, or no server is set.
void require_debuginfod();

// The file's place in the client's cache, or an empty path.
std::filesystem::path fetch_debug_file(const std::string& build_id);

}  // namespace tinyprof::symbols
