// What the exports say of a process image.
#pragma once

#include <string>
#include <vector>

#include "analyzer/costs/sampling.h"
#include "analyzer/recording/analysis.h"
#include "analyzer/recording/image_summary.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {

// As process_of. A ledger of another writer has no process and no times: it is named by its file, and its pid is 0.
inline Receipt::Process describe_image(const RecordedImage& image, const ReplayResult& ledger) {
  Receipt::Process process = process_of(image, ledger);
  if (process.argv.empty()) process.argv = {image.ledger.filename()};
  return process;
}

// The base name of the program, after `fork:` in an image that has not called exec.
inline std::string image_name(const Receipt::Process& process) {
  const std::string program = program_name(process.argv.front());
  return process.origin == Origin::fork ? "fork:" + program : program;
}

// That the command ended abruptly, why the replayed ledgers are incomplete, and that they are sampled. Plain text.
inline std::vector<std::string> caveats(const Analysis& analysis) {
  std::vector<std::string> lines = analysis.reason_lines();
  if (analysis.ending().needs_notice()) lines.insert(lines.begin(), analysis.ending().notice());
  if (analysis.sample_bytes() > 0) lines.push_back(sampling_notice(analysis.sample_bytes()));
  return lines;
}

}  // namespace tinyprof::analyzer
