#include "runner/collector/ledger_set.h"

#include <fmt/core.h>

#include <chrono>
#include <thread>

namespace tinyprof::runner {

LedgerSet::LedgerSet(CollectorOptions options, uint64_t start_monotonic_ns, uint64_t start_unix_ns)
    : options_(std::move(options)),
      start_unix_ns_(start_unix_ns),
      files_{options_.files, options_.compiler_traces ? std::make_unique<TraceFolder>(options_.directory) : nullptr,
             start_monotonic_ns, start_unix_ns},
      namer_(make_namer(options_.debuginfod)) {}

std::filesystem::path LedgerSet::path_in_folder(const ledger::ProcessNote& process) const {
  return options_.directory / fmt::format("{}.{}.ledger", process.pid, process.image);
}

std::unique_ptr<Image> LedgerSet::begin(ledger::ProcessNote process, const ProcessId& id, channel::Obstacle obstacle,
                                        bool has_agent, bool is_command, uint64_t time_ns) {
  process.image = summaries_.size() + 1;
  process.pid = id.pid != 0 ? id.pid : id.own_pid;
  process.heap_recorded = options_.heap;
  process.sample_bytes = options_.sample_bytes;
  process.run_start_unix_ns = start_unix_ns_;

  // No image is known to be the command's last until it ends, so each starts in the main ledger and makes way.
  const bool is_main = is_command && !options_.main_ledger.empty();
  if (is_main && in_main_ledger_ != nullptr) {
    close_all();
    std::filesystem::rename(options_.main_ledger, path_in_folder(in_main_ledger_->process));
    in_main_ledger_->ledger = path_in_folder(in_main_ledger_->process);
  }
  ImageSummary& summary = summaries_.emplace_back();
  summary.ledger = is_main ? options_.main_ledger : path_in_folder(process);
  summary.process = std::move(process);
  summary.start_ns = time_ns;
  if (is_main) in_main_ledger_ = &summary;
  // A build is traced for its timing, and has many short processes. With no stacks to name, none needs its executable.
  const bool is_light = !options_.heap && (options_.files || options_.compiler_traces) && !is_command;
  auto names =
      is_light ? namer_->begin_image(0, 0, "") : namer_->begin_image(id.pid, id.own_pid, summary.process.executable);
  auto image = std::make_unique<Image>(summary, id.pid, std::move(names), obstacle, has_agent, files_);
  if (is_light) image->keep_to_memory_totals();
  return image;
}

void LedgerSet::end(std::unique_ptr<Image> image, ledger::EndNote how) {
  image->end(std::move(how));
  ended_.push_back(std::move(image));
}

bool LedgerSet::close_ready() {
  for (auto entry = ended_.begin(); entry != ended_.end();) {
    if (!(*entry)->can_close()) {
      ++entry;
      continue;
    }
    const std::unique_ptr<Image> image = std::move(*entry);
    entry = ended_.erase(entry);
    image->close(&image->summary() == in_main_ledger_ && image->summary().end.how != "exec");
  }
  return ended_.empty();
}

void LedgerSet::close_all() {
  while (!close_ready()) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

}  // namespace tinyprof::runner
