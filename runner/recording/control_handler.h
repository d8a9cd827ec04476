// Carries out what `tinyprof-run --control` asks of a running recording, on the thread that owns the receipt.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runner/collector/collector.h"
#include "runner/control/server.h"
#include "runner/recording/output.h"

namespace tinyprof::runner {

class ControlHandler {
 public:
  using ReceiptUpdate = std::function<void(const CollectorResult&)>;

  // Make it before the first run.json, which scripts take as the sign that the recording has begun.
  explicit ControlHandler(const RecordingOutput& output) : server_(output.folder()) {}

  // Call serve when one of these is readable, and at least once a second.
  [[nodiscard]] std::vector<pollfd> watched() const { return server_.watched(); }
  // Sets a mark or scans, if a client asks for that, and then has the receipt updated. A stop is only noted, since each
  // mode ends its recording in its own way.
  void serve(Collector& collector, const ReceiptUpdate& update_receipt);
  [[nodiscard]] bool stop_requested() const { return stop_.has_value(); }

  // Takes no more requests.
  void close() { server_.close(); }
  // For when the last receipt is written. Closes, and lets the client that asked for the stop return, with this line.
  void finish(const std::optional<std::string>& line = {});

 private:
  ControlServer server_;
  std::optional<ControlCall> stop_;
};

}  // namespace tinyprof::runner
