#include "runner/recording/receipt_writer.h"

#include <fcntl.h>

#include <algorithm>

#include "runner/base/messages.h"
#include "shared/base/clock.h"
#include "shared/base/error.h"
#include "shared/base/out_of_memory.h"

namespace tinyprof::runner {
namespace {

constexpr uint64_t refresh_interval_ns = 1'000'000'000;
constexpr off_t reserved_bytes = 64 << 10;

}  // namespace

ReceiptWriter::ReceiptWriter(const RecordingOutput& output, Receipt first)
    : receipt{std::move(first)}, output_(output), refresh_due_ns_(monotonic_ns() + refresh_interval_ns / 5) {
  output_.write(receipt);
  reserve(reserved_bytes);
}

void ReceiptWriter::reserve(off_t bytes) {
  reserve_ = Fd(openat(output_.folder().descriptor(), ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
  fallocate(reserve_.get(), 0, 0, bytes);
}

void ReceiptWriter::refresh(const Collector& collector) {
  const uint64_t start = monotonic_ns();
  const CollectorProgress progress = collector.progress();
  if (!receipt.failure && progress != listed_) {
    listed_ = progress;
    try {
      update(collector.so_far());
    } catch (const std::bad_alloc& error) {
      fail(message_of(error));
    }
  }
  // However large the tree grows, this takes at most a hundredth of the time.
  const uint64_t now = monotonic_ns();
  refresh_due_ns_ = now + std::max(refresh_interval_ns, (now - start) * 100);
}

void ReceiptWriter::update(const CollectorResult& so_far) {
  if (receipt.failure) return;
  if (!so_far.failure && write(so_far)) return;
  // The program may run on for days, or be killed with the runner, so the receipt says at once what has failed.
  finish(so_far);
  reserve(reserved_bytes / 2);
}

void ReceiptWriter::finish(const CollectorResult& result) {
  if (result.failure) fail(*result.failure);
  reserve_ = Fd();
  // The ledgers' clock starts just before the command, and no time in them may lie after the run's end.
  receipt.wall_ns = std::max(receipt.wall_ns, result.last_end_ns);
  if (write(result)) return;
  // How the run ended matters more than a list that the ledgers in the folder also give.
  RunReceipt shorter = receipt;
  shorter.closed = nullptr;
  if (shorter.processes.size() > 1) shorter.processes.resize(1);
  try {
    output_.write(shorter);
  } catch (const Error& error) {
    complain(error.what());
  }
}

bool ReceiptWriter::write(const CollectorResult& result) {
  try {
    receipt.peak_bytes = result.peak_bytes;
    receipt.peak_rss_bytes = result.peak_rss_bytes;
    receipt.list(result);
    receipt.oom_killed = std::ranges::any_of(receipt.processes, [&](const Receipt::Process& process) {
      return process.oom_killed && process.pid == receipt.pid;
    });
    output_.write(receipt);
    return true;
  } catch (const std::exception& error) {
    fail(message_of(error));
    return false;
  }
}

void ReceiptWriter::fail(const std::string& cause) {
  if (receipt.failure) return;
  receipt.failure = cause;
  complain("the recording is incomplete, but the program is not disturbed: " + cause);
}

}  // namespace tinyprof::runner
