#include "analyzer/exports/images.h"

#include <algorithm>

#include "analyzer/costs/sampling.h"

namespace tinyprof::analyzer {

Receipt::Process describe_image(const Image& image, const Ledger& ledger) {
  Receipt::Process process = image.process;
  if (process.argv.empty() && ledger.process) {
    process.image = ledger.process->image;
    process.parent_image = ledger.process->parent_image;
    process.pid = ledger.process->pid;
    process.parent_pid = ledger.process->parent_pid;
    process.origin = ledger.process->origin;
    process.argv = ledger.process->argv;
    process.cwd = ledger.process->cwd;
    process.start_ns = ledger.start_ns;
  }
  if (process.ended.empty() && ledger.end) {
    process.ended = ledger.end->how;
    process.exit_code = ledger.end->exit_code;
  }
  if (process.argv.empty()) process.argv = {image.ledger.filename()};
  if (process.end_ns == 0) process.end_ns = ledger.end_ns;
  process.end_ns = std::max(process.end_ns, process.start_ns);
  return process;
}

std::string image_name(const Receipt::Process& process) {
  const std::string program = std::filesystem::path(process.argv.front()).filename();
  return process.origin == "fork" ? "fork:" + program : program;
}

std::vector<std::string> caveats(const Analysis& analysis) {
  std::vector<std::string> lines = analysis.reason_lines();
  if (analysis.ending().is_abrupt()) lines.insert(lines.begin(), analysis.ending().notice());
  if (analysis.sample_bytes() > 0) lines.push_back(sampling_notice(analysis.sample_bytes()));
  return lines;
}

}  // namespace tinyprof::analyzer
