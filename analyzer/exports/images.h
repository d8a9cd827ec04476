// What the exports say of a process image.
#pragma once

#include <string>
#include <vector>

#include "analyzer/recording/analysis.h"

namespace tinyprof::analyzer {

// As process_of. A ledger of another writer has no process and no times: it is named by its file, and its pid is 0.
Receipt::Process describe_image(const RecordedImage& image, const ReplayResult& ledger);

// The base name of the program, after `fork:` in an image that has not called exec.
std::string image_name(const Receipt::Process& process);

// That the command ended abruptly, why the replayed ledgers are incomplete, and that they are sampled. Plain text.
std::vector<std::string> caveats(const Analysis& analysis);

}  // namespace tinyprof::analyzer
