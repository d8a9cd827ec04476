#include <fmt/core.h>
#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <thread>

#include "runner/attach/attachment.h"
#include "runner/base/exit_status.h"
#include "runner/base/messages.h"
#include "runner/modes/modes.h"
#include "runner/recording/closing_lines.h"
#include "runner/recording/recorder.h"
#include "runner/recording/scans.h"
#include "runner/recording/stream_copy.h"
#include "runner/transport/channel_host.h"
#include "shared/base/clock.h"
#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/base/units.h"
#include "shared/proc/fields.h"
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

// Until the duration is over, a signal or a client asks, the image ends or the recording fails.
void watch(const Options& options, const Target& target, Requests& requests, Collector& collector,
           ReceiptWriter& receipt_writer, ControlHandler& control) {
  const auto deadline =
      options.duration ? Clock::now() + std::min<Duration>(*options.duration, 24h * 36500) : Clock::time_point::max();
  for (unsigned marks = 0;
       !requests.stop() && Clock::now() < deadline && !target.image_is_gone() && !receipt_writer.receipt.failure;) {
    while (marks < requests.marks()) {
      const std::string name = fmt::format("mark{}", ++marks);
      collector.mark(name);
      say("set " + name);
    }
    if (monotonic_ns() >= receipt_writer.refresh_due_ns()) receipt_writer.refresh(collector);
    control.serve(collector, [&](const CollectorResult& so_far) { receipt_writer.update(so_far); });
    if (control.stop_requested()) return;
    std::vector<pollfd> watched = control.watched();
    watched.insert(watched.end(), {{requests.descriptor(), POLLIN, 0}, {target.end_descriptor(), POLLIN, 0}});
    const timespec timeout{0, std::clamp<Clock::duration>(deadline - Clock::now(), 0ns, 250ms) / 1ns};
    if (ppoll(watched.data(), watched.size(), &timeout, nullptr) > 0 && watched.back().revents != 0) return;
  }
}

// Runs the steps of a detach, and returns true if nothing stayed in the process. The recording is valid either way.
bool leave(const Target& target, const std::function<std::optional<std::string>()>& steps) {
  std::optional<std::string> rest;
  try {
    rest = steps();
  } catch (const Error& error) {
    if (!target.image_is_gone()) rest = error.cause() + "; its hooks remain, and only pass calls on";
  }
  if (rest)
    complain(
        fmt::format("could not wholly detach from pid {}: {}. Another --attach clears that away", target.pid(), *rest));
  return !rest;
}

// A child that was forked meanwhile has the hooks too, and may fork until it has lost them.
void leave_children(const Options& options, const HookTrace& hooks, const Collector& collector) {
  std::set<pid_t> seen{options.attach};
  for (bool found = true; std::exchange(found, false);) {
    std::vector<pid_t> children;
    for (const proc::Process& process : proc::descendants_of(options.attach)) children.push_back(process.pid);
    for (const CollectedImage& image : collector.so_far().images) {
      if (image.end.how == ledger::EndKind::none) children.push_back(image.process.pid);
    }
    for (const pid_t pid : children) {
      if (!seen.insert(pid).second) continue;
      try {
        const Target child(pid);
        if (!hooks.is_in(child)) continue;
        found = true;
        leave(child, [&] { return Attachment(child, options.trust_seccomp).leave(); });
      } catch (const Error& error) {
        const bool has_agent = proc::read(pid, "maps").value_or("").find("/memfd:libtinyprof") != std::string::npos;
        if (has_agent) complain(fmt::format("hooks may remain in a child, and only pass calls on: {}", error.cause()));
      }
    }
  }
}

int record_image(const Options& options, Requests& requests) {
  const Target target(options.attach);
  Attachment attachment(target, options.trust_seccomp);
  attachment.check();
  Secrets secrets;
  secrets.learn(proc::strings_of(target.living_thread(), "environ"));
  const Receipt first = attach_receipt(options, target, secrets);
  const std::string name = proc::status_field(target.pid(), "Name");
  RecordingOutput output(output_name(options.output, name, target.pid()), if_taken(options.force));

  std::unique_ptr<Collector> collector;
  CollectorOptions settings = collector_options(options, output, secrets);
  settings.heap = true;
  const auto start_recording = [&](Fd memory) {
    settings.channel_memory = memory.get();
    collector = start_collector(settings);
  };
  HookTrace hooks;
  try {
    hooks = attachment.begin(installed_agent(), *settings.planner, start_recording, [&] { return requests.stop(); });
  } catch (const Error&) {
    rmdir(output.directory().c_str());
    throw;
  }
  collector->started(target.pid());
  const uint64_t start_ns = monotonic_ns();

  std::optional<ControlHandler> control;
  std::optional<ReceiptWriter> receipt_writer;
  std::optional<std::string> pause_line;
  std::exception_ptr failure;
  try {
    control.emplace(output);
    receipt_writer.emplace(output, first);
    say(fmt::format(
        "attached to {} (pid {}), after a pause of {}; {}", name, target.pid(),
        format_duration(attachment.longest_pause() / 1ns),
        options.duration ? "recording for " + format_duration(options.duration->count()) : "Ctrl-C detaches"));
    watch(options, target, requests, *collector, *receipt_writer, *control);
    if (!target.image_is_gone()) pause_line = scan_before_detach(options.scan, *collector);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  const bool left = !target.image_is_gone() && leave(target, [&] { return attachment.leave(); });
  const uint64_t wall_ns = monotonic_ns() - start_ns;
  leave_children(options, hooks, *collector);
  if (failure) std::rethrow_exception(failure);

  const bool ended = target.image_is_gone() && target.ends_within(100ms);
  if (ended) collector->reaped(target.pid(), std::nullopt);
  const CollectorResult result = collector->finish();
  RunReceipt& receipt = receipt_writer->receipt;
  receipt.status = ended ? Receipt::Status::exited : Receipt::Status::stopped;
  receipt.wall_ns = wall_ns;
  if (ended && !result.images.empty()) {
    receipt.exit_code = result.images.front().end.exit_code;
    receipt.signal = result.images.front().end.signal;
  }
  receipt_writer->finish(result);
  // Whoever asked for the stop may attach again at once, with --force.
  control->close();
  output.unlock();
  control->finish(pause_line);

  if (target.image_is_gone()) {
    say(ended ? "the process has ended" : "the process has started another program; attach again to record that");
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
  constexpr int max_images = 10;
  attach::Requests requests;
  for (int image = 1;; ++image) {
    try {
      return attach::record_image(options, requests);
    } catch (const Error& error) {
      if (error.name() != "ImageGone" || image == max_images) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
}

}  // namespace tinyprof::runner
