#include "runner/recording/receipt_keeper.h"

#include <fcntl.h>

#include <algorithm>

#include "runner/messages.h"
#include "shared/support/clock.h"
#include "shared/support/error.h"

namespace tinyprof::runner {
namespace {

constexpr uint64_t refresh_interval_ns = 1'000'000'000;
constexpr off_t reserved_bytes = 64 << 10;

Receipt::Process entry_for(const ImageSummary& image, const std::filesystem::path& directory) {
  Receipt::Process entry;
  entry.image = image.process.image;
  entry.parent_image = image.process.parent_image;
  entry.pid = image.process.pid;
  entry.parent_pid = image.process.parent_pid;
  entry.origin = image.process.origin;
  entry.argv = image.process.argv;
  entry.cwd = image.process.cwd;
  entry.start_ns = image.start_ns;
  entry.end_ns = image.end_ns;
  entry.ended = image.end.how;
  entry.exit_code = image.end.exit_code;
  if (!image.ledger.empty()) entry.ledger = image.ledger.lexically_proximate(directory);
  entry.calls = image.heap.calls;
  entry.peak_bytes = image.heap.peak_bytes;
  entry.leaked_bytes = image.heap.leaked_bytes;
  entry.lost_events = image.lost_events;
  for (const auto& spot : image.blind_spots) entry.blind_spots.push_back({spot.code, spot.cause, spot.remedy});
  return entry;
}

}  // namespace

ReceiptKeeper::ReceiptKeeper(const Output& output, Receipt first)
    : receipt(std::move(first)),
      directory_(output.directory()),
      refresh_due_ns_(monotonic_ns() + refresh_interval_ns / 5) {
  write_receipt(directory_, receipt);
  reserve_ = Fd(open(directory_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
  fallocate(reserve_.get(), 0, 0, reserved_bytes);
}

void ReceiptKeeper::refresh(const CollectorResult& so_far) {
  const uint64_t start = monotonic_ns();
  if (so_far.failure) fail(*so_far.failure);
  if (so_far.images.size() != receipt.processes.size() && !receipt.failure) write(so_far);
  // However large the tree grows, this takes at most a hundredth of the time.
  const uint64_t now = monotonic_ns();
  refresh_due_ns_ = now + std::max(refresh_interval_ns, (now - start) * 100);
}

void ReceiptKeeper::finish(const CollectorResult& result) {
  if (result.failure) fail(*result.failure);
  reserve_ = Fd();
  if (write(result) || result.images.size() <= 1) return;
  // How the run ended matters more than a list that the ledgers in the folder also give.
  Receipt shorter = receipt;
  shorter.processes.resize(1);
  try {
    write_receipt(directory_, shorter);
  } catch (const Error& error) {
    complain(error.what());
  }
}

bool ReceiptKeeper::write(const CollectorResult& result) {
  receipt.processes.clear();
  for (const ImageSummary& image : result.images) receipt.processes.push_back(entry_for(image, directory_));
  try {
    write_receipt(directory_, receipt);
    return true;
  } catch (const Error& error) {
    fail(error.what());
    return false;
  }
}

void ReceiptKeeper::fail(const std::string& cause) {
  if (receipt.failure) return;
  receipt.failure = cause;
  complain("the recording is incomplete, but the program is not disturbed: " + cause);
}

}  // namespace tinyprof::runner
