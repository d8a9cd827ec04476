#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>

#include "runner/modes/modes.h"
#include "runner/recording/receipt_writer.h"
#include "runner/recording/recorder.h"
#include "runner/recording/stream_copy.h"
#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/proc/namespaces.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

constexpr auto poll_interval = std::chrono::milliseconds(200);
// A child that was forked just before its parent ended may not have reported yet.
constexpr int polls_after_last_image = 5;

// Everything in a pid namespace is killed when its first process ends, the collector too.
constexpr uint64_t flush_interval_in_container_ns = 24'000'000;
constexpr uint64_t reader_wait_ns = 10'000'000'000;

bool is_in_container() {
  constexpr uint64_t first_pid_namespace = 0xEFFFFFFC;  // The kernel's PROC_PID_INIT_INO.
  return proc::own_pid_namespace() != first_pid_namespace;
}

Receipt receipt_for(pid_t pid, std::vector<std::string> argv) {
  Receipt receipt;
  receipt.argv = std::move(argv);
  receipt.command = shell_command(receipt.argv);
  receipt.cwd = std::filesystem::current_path();
  receipt.pid = pid;
  receipt.isolation = "none";
  receipt.heap_recorded = true;
  return receipt;
}

void note_command_end(Receipt& receipt, const CollectorResult& result) {
  for (const CollectedImage& image : result.images) {
    if (image.process.pid != receipt.pid || image.end.how != ledger::EndKind::exit) continue;
    receipt.status = Receipt::Status::exited;
    receipt.exit_code = image.end.exit_code;
    receipt.signal = image.end.signal;
    receipt.wall_ns = image.end_ns;
  }
}

// A service manager sends SIGTERM to every process of a service, and the program's last moments are wanted too. The
// agent had them blocked, and so they would stay pending.
void ignore_signals() {
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXFSZ, SIGPIPE}) std::signal(signal, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

// Whoever waits for the end of the program's output must not wait for the collector too.
void leave_standard_streams() {
  const Fd nowhere(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere.get(), stream);
}

}  // namespace

int collect_for(pid_t pid, const std::filesystem::path& output_pattern) {
  closefrom(STDERR_FILENO + 1);
  ignore_signals();
  // The recording that is there may be that of the crash which led to this start.
  const RecordingOutput output(expand_output_pattern(output_pattern.native(), pid), IfTaken::next_name);
  CollectorOptions options;
  options.secrets = secrets_of({});
  ReceiptWriter receipt_writer(
      output, receipt_for(pid, options.secrets.masked(proc::strings_of(proc::listed_as(pid), "cmdline"))));
  std::mutex receipt_mutex;
  const auto write = [&](const CollectorResult& result) {
    const std::lock_guard lock(receipt_mutex);
    note_command_end(receipt_writer.receipt, result);
    receipt_writer.finish(result);
  };

  options.destination = &output.destination();
  options.heap = true;
  options.scan = ScanMode::leaks;
  if (is_in_container()) options.flush_interval_ns = flush_interval_in_container_ns;
  options.before_command_exits = write;
  const std::unique_ptr<Collector> collector = start_collector(options);
  collector->prepare(proc::executable_of(proc::listed_as(pid)), receipt_writer.receipt.argv, {});
  collector->started(pid);
  write_all(STDOUT_FILENO, collector->session_entry(), "the program's pipe");
  leave_standard_streams();

  CollectorProgress written;
  uint64_t write_due_ns = 0;
  for (int idle_polls = 0; idle_polls < polls_after_last_image && !written.failed;) {
    std::this_thread::sleep_for(poll_interval);
    const CollectorProgress progress = collector->progress();
    idle_polls = progress.ended == progress.begun ? idle_polls + 1 : 0;
    const uint64_t start_ns = monotonic_ns();
    if (progress == written || (start_ns < write_due_ns && idle_polls == 0)) continue;
    written = progress;
    write(collector->so_far());
    // However large the tree grows, this takes at most a hundredth of the time.
    write_due_ns = start_ns + 100 * (monotonic_ns() - start_ns);
  }
  write(collector->finish());
  const bool copied = copy_to_stream(output, receipt_writer.receipt, monotonic_ns() + reader_wait_ns);
  return receipt_writer.receipt.failure || !copied ? 1 : 0;
}

}  // namespace tinyprof::runner
