// Keeps a recording's run.json true from its first moment to its last.
#pragma once

#include <cstdint>

#include "runner/collector/collector.h"
#include "runner/recording/output.h"
#include "shared/base/fd.h"
#include "shared/ledger/model/receipt.h"

namespace tinyprof::runner {

class ReceiptWriter {
 public:
  // Writes the receipt at once, so that a killed runner leaves one. Throws Error.
  ReceiptWriter(const RecordingOutput& output, Receipt first);

  RunReceipt receipt;

  // When to call refresh next, on the monotonic clock: about once a second.
  [[nodiscard]] uint64_t refresh_due_ns() const { return refresh_due_ns_; }
  // Writes it again if images have begun, ended or been forgotten. Says at once if the recording has failed.
  void refresh(const Collector& collector);
  // Writes it again now, unless it already tells of a failure.
  void update(const CollectorResult& so_far);
  // Writes it for the last time. A failure, the collector's or its own, is said and kept in `receipt.failure`.
  void finish(const CollectorResult& result);

 private:
  void reserve(off_t bytes);
  bool write(const CollectorResult& result);
  void fail(const std::string& cause);

  const RecordingOutput& output_;
  Fd reserve_;  // Disk space for the last write.
  uint64_t refresh_due_ns_;
  CollectorProgress listed_;
};

}  // namespace tinyprof::runner
