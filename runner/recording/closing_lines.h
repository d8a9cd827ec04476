// The few lines that end a run: the answer, what it leaves out, and the command to type next.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "shared/ledger/model/receipt.h"

namespace tinyprof::runner {

std::vector<std::string> closing_lines(const Receipt& receipt, const std::filesystem::path& recording);

}  // namespace tinyprof::runner
