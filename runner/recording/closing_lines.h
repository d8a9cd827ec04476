// The few lines that end a run: the answer, what it leaves out, and the command to type next.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "runner/recording/run_receipt.h"

namespace tinyprof::runner {

// What to type for this report on the recording. With no report, that is the overview.
std::string analyzer_command(std::string_view report, const std::filesystem::path& recording);

std::vector<std::string> closing_lines(const RunReceipt& receipt, const std::filesystem::path& recording);

}  // namespace tinyprof::runner
