#include "runner/recording/stream_copy.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <thread>

#include "runner/base/messages.h"
#include "shared/base/clock.h"
#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/ledger/files/open.h"

namespace tinyprof::runner {
namespace {

constexpr int poll_ms = 20;
constexpr uint64_t reader_timeout_ns = 1'000'000'000;

// The runner blocks these, so they stay pending.
bool is_asked_to_stop() {
  sigset_t pending;
  sigpending(&pending);
  return std::ranges::any_of(std::array{SIGINT, SIGTERM, SIGQUIT, SIGHUP},
                             [&](int signal) { return sigismember(&pending, signal) == 1; });
}

class Stream {
 public:
  Stream(const Destination::MainLedger& file, std::filesystem::path name, uint64_t deadline_ns)
      : name_(std::move(name)), deadline_ns_(deadline_ns) {
    for (bool announced = false;; std::this_thread::sleep_for(std::chrono::milliseconds(poll_ms))) {
      fd_ = Fd(openat(file.parent.descriptor(), file.name.c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
      if (fd_) break;
      if (errno != ENXIO) throw_errno("FileUnwritable", "cannot open", name_);
      check_deadline();
      if (!std::exchange(announced, true)) say("waiting for a reader of " + shell_quote(name_.native()));
    }
  }

  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      if (const ssize_t count = ::write(fd_.get(), bytes.data(), bytes.size()); count >= 0) {
        bytes.remove_prefix(count);
        progress_ns_ = monotonic_ns();
        continue;
      }
      if (errno != EAGAIN && errno != EINTR) throw_errno("FileUnwritable", "cannot write", name_);
      check_deadline();
      pollfd room{fd_.get(), POLLOUT, 0};
      poll(&room, 1, poll_ms);
    }
  }

 private:
  void check_deadline() const {
    if (is_asked_to_stop() || monotonic_ns() > std::max(deadline_ns_, progress_ns_ + reader_timeout_ns)) {
      throw Error("FileUnwritable", "nobody reads it", name_);
    }
  }

  std::filesystem::path name_;
  uint64_t deadline_ns_;
  uint64_t progress_ns_ = monotonic_ns();
  Fd fd_;
};

}  // namespace

bool copy_to_stream(const RecordingOutput& output, const Receipt& receipt, uint64_t deadline_ns) try {
  const auto& file = output.destination().main_ledger;
  if (!file || !file->is_stream) return true;
  Stream stream(*file, output.name(), deadline_ns);
  const auto last = std::find_if(receipt.processes.rbegin(), receipt.processes.rend(),
                                 [&](const Receipt::Process& process) { return process.pid == receipt.pid; });
  if (last == receipt.processes.rend() || !last->ledger) return true;
  const auto writer =
      ledger::open_writer(ledger::FileOutput([&](std::string_view bytes) { stream.write(bytes); }, output.name()),
                          ledger::encoding_for(file->name));
  ledger::open_reader(output.directory() / last->ledger.value_or(""))->read(*writer);
  writer->flush();
  return true;
} catch (const Error& error) {
  complain(error.what());
  complain("the whole recording is in " + shell_quote(output.shown_folder().native()));
  return false;
}

}  // namespace tinyprof::runner
