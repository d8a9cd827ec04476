// What the exports say of a process image, from the receipt or else from its ledger.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzer/cli/analysis.h"

namespace tinyprof::analyzer {

// A ledger of another writer has no process and no times: it is named by its file, and its pid is 0.
Receipt::Process describe_image(const Image& image, const Ledger& ledger);

// The base name of the program, after `fork:` in an image that has not called exec.
std::string image_name(const Receipt::Process& process);

// That the command ended abruptly, why the replayed ledgers are incomplete, and that they are sampled. Plain text.
std::vector<std::string> caveats(const Analysis& analysis);

}  // namespace tinyprof::analyzer
