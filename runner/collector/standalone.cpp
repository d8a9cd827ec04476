#include "runner/collector/standalone.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>

#include "runner/proc/process.h"
#include "runner/recording/receipt_keeper.h"
#include "shared/support/clock.h"
#include "shared/support/file.h"
#include "shared/support/text.h"

namespace tinyprof::runner {
namespace {

constexpr auto poll_interval = std::chrono::milliseconds(200);
// A child that was forked just before its parent ended may not have reported yet.
constexpr int polls_after_last_image = 5;

Receipt receipt_for(pid_t pid) {
  Receipt receipt;
  const std::string arguments = proc::read(pid, "cmdline").value_or("");
  for (size_t start = 0; start < arguments.size(); start += receipt.argv.back().size() + 1) {
    receipt.argv.emplace_back(arguments.c_str() + start);
  }
  receipt.command = shell_command(receipt.argv);
  receipt.cwd = std::filesystem::current_path();
  receipt.pid = pid;
  receipt.isolation = "none";
  receipt.heap_recorded = true;
  return receipt;
}

void note_command_end(Receipt& receipt, const CollectorResult& result) {
  for (const ImageSummary& image : result.images) {
    if (image.process.pid != receipt.pid || image.end.how != "exit") continue;
    receipt.status = "exited";
    receipt.exit_code = image.end.exit_code;
    receipt.wall_ns = image.end_ns;
  }
}

size_t count_ended(const CollectorResult& result) {
  return std::ranges::count_if(result.images, [](const ImageSummary& image) { return !image.end.how.empty(); });
}

// Whoever waits for the end of the program's output must not wait for the collector too.
void leave_standard_streams() {
  const Fd nowhere(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere.get(), stream);
}

}  // namespace

int collect_for(pid_t pid, const std::filesystem::path& output_pattern) {
  closefrom(STDERR_FILENO + 1);
  // A service manager sends SIGTERM to every process of a service, and the program's last moments are wanted too.
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGXFSZ, SIGPIPE}) std::signal(signal, SIG_IGN);
  std::optional<Output> output(std::in_place, expand_output_pattern(output_pattern.native(), pid), true);
  ReceiptKeeper keeper(*output, receipt_for(pid));
  std::mutex keeper_mutex;
  const auto write = [&](const CollectorResult& result) {
    const std::lock_guard lock(keeper_mutex);
    if (!output) return;
    note_command_end(keeper.receipt, result);
    keeper.finish(result);
  };

  CollectorOptions options;
  options.directory = output->directory();
  options.main_ledger = output->main_ledger();
  options.heap = true;
  options.before_command_exits = [&](const CollectorResult& result) {
    write(result);
    // With nothing left to record, the next run may take the name at once.
    const auto left = proc::descendants_of(pid, std::array{getpid()});
    const std::lock_guard lock(keeper_mutex);
    if (left.empty() && count_ended(result) == result.images.size()) output.reset();
  };
  const std::unique_ptr<Collector> collector = start_collector(options);
  collector->prepare(proc::executable_of(pid), keeper.receipt.argv, {});
  collector->started(pid);
  write_all(STDOUT_FILENO, collector->session_entry(), "the program's pipe");
  leave_standard_streams();

  size_t changes_written = 0;
  for (int idle_polls = 0; idle_polls < polls_after_last_image;) {
    std::this_thread::sleep_for(poll_interval);
    const CollectorResult result = collector->so_far();
    if (result.failure) break;
    const size_t ended = count_ended(result);
    idle_polls = ended == result.images.size() ? idle_polls + 1 : 0;
    if (std::exchange(changes_written, ended + result.images.size()) != changes_written) write(result);
  }
  write(collector->finish());
  return keeper.receipt.failure ? 1 : 0;
}

}  // namespace tinyprof::runner
