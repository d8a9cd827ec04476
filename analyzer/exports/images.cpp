#include "analyzer/exports/images.h"

#include "analyzer/costs/sampling.h"
#include "analyzer/recording/image_summary.h"

namespace tinyprof::analyzer {

Receipt::Process describe_image(const RecordedImage& image, const ReplayResult& ledger) {
  Receipt::Process process = process_of(image, ledger);
  if (process.argv.empty()) process.argv = {image.ledger.filename()};

  return process;
}

std::string image_name(const Receipt::Process& process) {
  const std::string program = std::filesystem::path(process.argv.front()).filename();
  return process.origin == Origin::fork ? "fork:" + program : program;
}

std::vector<std::string> caveats(const Analysis& analysis) {
  std::vector<std::string> lines = analysis.reason_lines();
  if (analysis.ending().is_abrupt()) lines.insert(lines.begin(), analysis.ending().notice());
  if (analysis.sample_bytes() > 0) lines.push_back(sampling_notice(analysis.sample_bytes()));
  return lines;
}

}  // namespace tinyprof::analyzer
