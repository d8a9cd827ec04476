#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <mutex>

#include "runner/modes/modes.h"
#include "runner/recording/control_handler.h"
#include "runner/recording/receipt_writer.h"
#include "runner/recording/recorder.h"
#include "runner/recording/scans.h"
#include "runner/recording/stream_copy.h"
#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/proc/namespaces.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

constexpr uint64_t poll_interval_ns = 200'000'000;
// A child that was forked just before its parent ended may not have reported yet.
constexpr int polls_after_last_image = 5;

// Everything in a pid namespace is killed when its first process ends, the collector too.
constexpr uint64_t flush_interval_in_container_ns = 24'000'000;
constexpr uint64_t reader_wait_ns = 10'000'000'000;

bool is_in_container() {
  constexpr uint64_t first_pid_namespace = 0xEFFFFFFC;  // The kernel's PROC_PID_INIT_INO.
  return proc::own_pid_namespace() != first_pid_namespace;
}

Receipt receipt_for(pid_t pid, std::vector<std::string> argv, uint64_t sample_bytes) {
  Receipt receipt;
  receipt.argv = std::move(argv);
  receipt.command = shell_command(receipt.argv);
  receipt.cwd = std::filesystem::current_path();
  receipt.pid = pid;
  receipt.isolation = "none";
  receipt.heap_recorded = true;
  receipt.sample_bytes = sample_bytes;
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

// Serves requests for one poll interval. Returns false as soon as one asks for a stop.
bool serve_for_a_while(ControlHandler& control, Collector& collector, const ControlHandler::ReceiptUpdate& write) {
  const uint64_t end_ns = monotonic_ns() + poll_interval_ns;
  for (uint64_t now = 0; !control.stop_requested() && (now = monotonic_ns()) < end_ns;) {
    std::vector<pollfd> watched = control.watched();
    const timespec timeout{0, static_cast<long>(end_ns - now)};
    ppoll(watched.data(), watched.size(), &timeout, nullptr);
    control.serve(collector, write);
  }
  return !control.stop_requested();
}

// Keeps the receipt up to date until every image has ended, the recording fails or a client asks for a stop.
void follow_images(ControlHandler& control, Collector& collector, const ControlHandler::ReceiptUpdate& write) {
  CollectorProgress written;
  uint64_t write_due_ns = 0;
  for (int idle_polls = 0; idle_polls < polls_after_last_image && !written.failed;) {
    if (!serve_for_a_while(control, collector, write)) return;
    const CollectorProgress progress = collector.progress();
    idle_polls = progress.ended == progress.begun ? idle_polls + 1 : 0;
    const uint64_t start_ns = monotonic_ns();
    if (progress == written || (start_ns < write_due_ns && idle_polls == 0)) continue;
    written = progress;
    write(collector.so_far());
    // However large the tree grows, this takes at most a hundredth of the time.
    write_due_ns = start_ns + 100 * (monotonic_ns() - start_ns);
  }
}

}  // namespace

int collect_for(const Options& options) {
  const pid_t pid = options.collect_for;
  closefrom(STDERR_FILENO + 1);
  ignore_signals();
  // The recording that is there may be that of the crash which led to this start.
  const RecordingOutput output(expand_output_pattern(options.output, pid), IfTaken::next_name);
  CollectorOptions settings = collector_options(options, output, secrets_of({}));
  ControlHandler control(output);
  ReceiptWriter receipt_writer(
      output, receipt_for(pid, settings.secrets.masked(proc::strings_of(proc::listed_as(pid), "cmdline")),
                          options.sample_bytes));
  std::mutex receipt_mutex;
  const auto write = [&](const CollectorResult& result, bool stopped = false) {
    const std::lock_guard lock(receipt_mutex);
    note_command_end(receipt_writer.receipt, result);
    if (stopped) receipt_writer.receipt.status = Receipt::Status::stopped;
    receipt_writer.finish(result);
  };

  settings.heap = true;
  if (is_in_container()) settings.flush_interval_ns = flush_interval_in_container_ns;
  settings.before_command_exits = [&](const CollectorResult& result) {
    write(result);
    if (pid == 1) output.folder().remove(std::string(control_socket_name));  // The collector is about to be killed.
  };
  const std::unique_ptr<Collector> collector = start_collector(settings);
  collector->prepare(proc::executable_of(proc::listed_as(pid)), receipt_writer.receipt.argv, {});
  collector->started(pid);
  write_all(STDOUT_FILENO, collector->session_entry(), "the program's pipe");
  leave_standard_streams();

  follow_images(control, *collector, write);
  const bool stopped = control.stop_requested();
  const auto pause_line = stopped ? scan_before_detach(options.scan, *collector) : std::nullopt;
  write(collector->finish(), stopped);
  control.finish(pause_line);
  const bool copied = copy_to_stream(output, receipt_writer.receipt, monotonic_ns() + reader_wait_ns);
  return receipt_writer.receipt.failure || !copied ? 1 : 0;
}

}  // namespace tinyprof::runner
