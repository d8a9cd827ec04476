#include <fmt/core.h>
#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "runner/base/exit_status.h"
#include "runner/base/messages.h"
#include "runner/modes/attached_tree.h"
#include "runner/modes/modes.h"
#include "runner/recording/closing_lines.h"
#include "runner/recording/recorder.h"
#include "runner/recording/scans.h"
#include "runner/recording/stream_copy.h"
#include "shared/base/clock.h"
#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/base/units.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace attach {
namespace {

using namespace std::chrono_literals;

// Turns signals into requests to stop or to set a mark. No signal may end or suspend the runner, which would leave the
// program hooked, stopped or waiting for its ring.
class Requests {
 public:
  Requests() {
    sigset_t set;
    sigfillset(&set);
    sigprocmask(SIG_BLOCK, &set, nullptr);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&set);
    for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGTSTP, SIGXCPU}) sigaddset(&set, number);
    if (signal(SIGHUP, SIG_DFL) != SIG_IGN) sigaddset(&set, SIGHUP);  // Unless under nohup.
    signals_ = Fd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_) throw_errno("AttachFailed", "cannot watch for signals");
  }

  [[nodiscard]] int descriptor() const { return signals_.get(); }

  bool stop() {
    for (signalfd_siginfo info; read(signals_.get(), &info, sizeof info) == sizeof info;) {
      if (info.ssi_signo == SIGUSR1) ++marks_;
      if (info.ssi_signo == SIGTSTP) say("not suspended, as the program would have to wait; Ctrl-C detaches");
      stop_ |= info.ssi_signo != SIGUSR1 && info.ssi_signo != SIGTSTP;
    }
    return stop_;
  }
  [[nodiscard]] unsigned marks() const { return marks_; }

 private:
  Fd signals_;
  bool stop_ = false;
  unsigned marks_ = 0;
};

Receipt attach_receipt(const Options& options, const Target& target, Secrets& secrets) {
  Receipt receipt;
  receipt.argv = secrets.masked(target.argv());
  receipt.cwd = proc::cwd_of(target.living_thread());
  receipt.command = shell_command(receipt.argv);
  receipt.pid = target.pid();
  receipt.isolation = "none";
  receipt.heap_recorded = true;
  receipt.sample_bytes = options.sample_bytes;
  return receipt;
}

// Until the duration is over, a signal or a client asks, the last process ends or the recording fails.
void watch(const Options& options, AttachedTree& tree, Requests& requests, Collector& collector,
           ReceiptWriter& receipt_writer, ControlHandler& control) {
  const auto deadline =
      options.duration ? Clock::now() + std::min<Duration>(*options.duration, 24h * 36500) : Clock::time_point::max();
  for (unsigned marks = 0;
       !requests.stop() && Clock::now() < deadline && tree.lives() && !receipt_writer.receipt.failure;) {
    while (marks < requests.marks()) {
      const std::string name = fmt::format("mark{}", ++marks);
      collector.mark(name);
      say("set " + name);
    }
    if (monotonic_ns() >= receipt_writer.refresh_due_ns()) receipt_writer.refresh(collector);
    control.serve(collector, [&](const CollectorResult& so_far) { receipt_writer.update(so_far); });
    if (control.stop_requested()) return;
    std::vector<pollfd> watched = control.watched();
    watched.push_back({requests.descriptor(), POLLIN, 0});
    for (const int end : tree.end_descriptors()) watched.push_back({end, POLLIN, 0});
    const timespec timeout{0, std::clamp<Clock::duration>(deadline - Clock::now(), 0ns, 250ms) / 1ns};
    ppoll(watched.data(), watched.size(), &timeout, nullptr);
  }
}

std::string attached_line(const Options& options, const AttachedTree& tree, const std::string& name) {
  const size_t others = tree.attached_count() - 1;
  const std::string pause = format_duration(tree.longest_pause() / 1ns);
  return fmt::format(
      "attached to {} (pid {}){}; {}", name, tree.first().pid(),
      others == 0 ? ", after a pause of " + pause
                  : fmt::format(" and {} more, each after a pause of at most {}", others, pause),
      options.duration ? "recording for " + format_duration(options.duration->count()) : "Ctrl-C detaches");
}

int record_tree(const Options& options, Requests& requests) {
  AttachedTree tree(options);
  const Target& target = tree.first();
  Secrets secrets = tree.secrets();
  const Receipt first = attach_receipt(options, target, secrets);
  const std::string name = proc::status_field(target.pid(), "Name");
  RecordingOutput output(output_name(options.output, name, target.pid()), if_taken(options.force));

  std::unique_ptr<Collector> collector;
  CollectorOptions settings = collector_options(options, output, secrets);
  settings.heap = true;
  uint64_t start_ns = 0;
  try {
    tree.plan(*settings.planner);
    start_ns = monotonic_ns();
    collector = start_collector(settings);
    tree.attach(*collector, [&] { return requests.stop(); });
  } catch (const std::exception&) {
    tree.leave();
    collector.reset();
    output.discard();
    throw;
  }

  std::optional<ControlHandler> control;
  std::optional<ReceiptWriter> receipt_writer;
  std::optional<std::string> pause_line;
  std::exception_ptr failure;
  bool lives = true;
  try {
    control.emplace(output);
    receipt_writer.emplace(output, first);
    say(attached_line(options, tree, name));
    watch(options, tree, requests, *collector, *receipt_writer, *control);
    lives = tree.lives();
    if (lives) pause_line = scan_before_detach(options.scan, *collector);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  const bool left = !lives || tree.leave();
  const uint64_t wall_ns = monotonic_ns() - start_ns;
  if (failure) std::rethrow_exception(failure);

  const bool ended = tree.report_ends() && !lives;
  const CollectorResult result = collector->finish();
  RunReceipt& receipt = receipt_writer->receipt;
  receipt.status = ended ? Receipt::Status::exited : Receipt::Status::stopped;
  receipt.wall_ns = wall_ns;
  for (const CollectedImage& image : result.images) {
    if (!ended || image.process.pid != target.pid()) continue;
    receipt.exit_code = image.end.exit_code;
    receipt.signal = image.end.signal;
  }
  receipt_writer->finish(result);
  // Whoever asked for the stop may attach again at once, with --force.
  control->close();
  output.unlock();
  control->finish(pause_line);

  if (ended) {
    say(tree.attached_count() == 1 ? "the process has ended" : "the processes have ended");
  } else if (!lives) {
    say("the process has started another program, which the agent could not follow; attach again to record that");
  } else if (left) {
    say(fmt::format("detached after {}; the figures are of the blocks allocated in that time",
                    format_duration(receipt.wall_ns)));
  }
  for (const std::string& line : closing_lines(receipt, output.name_to_read())) say(line);
  const bool copied = copy_to_stream(output, receipt, requests.stop() ? 0 : no_deadline);
  return receipt.failure || !copied ? exit_runner_failed : 0;
}

}  // namespace
}  // namespace attach

// After `./server & tinyprof-run --attach $!`, the process may still be the shell, or a wrapper on its way to an exec.
int record_running_process(const Options& options) {
  attach::Requests requests;
  for (int tries = 1;; ++tries) {
    try {
      return attach::record_tree(options, requests);
    } catch (const Error& error) {
      if (!attach::await_next_try(error, tries)) throw;
    }
  }
}

}  // namespace tinyprof::runner
