// One command's recording, from before its exec to its last receipt.
#pragma once

#include <memory>

#include "runner/plan/options.h"
#include "runner/recording/control_handler.h"
#include "runner/recording/receipt_writer.h"
#include "runner/supervise/supervisor.h"

namespace tinyprof::runner {

// Throws Error if the command's own file shows that a function of --pool is misspelt. Gives the planner that has
// planned that file, or null.
std::shared_ptr<DetourPlanner> check_pools(const Options& options, const Command& command);

CollectorOptions collector_options(const Options& options, const RecordingOutput& output, Secrets secrets,
                                   std::shared_ptr<DetourPlanner> planner = nullptr);

// Those in the runner's environment, and in the plan's variables and arguments.
Secrets secrets_of(const Plan& plan);
// The plan as a recording may hold it.
Plan without_secrets(Plan plan);

// The receipt of a plan that has not started yet.
Receipt first_receipt(const Options& options, const Plan& plan);

class Recorder {
 public:
  // Writes the first receipt and starts the collector, for the child that will become the plan's command.
  // Without a `planner` it makes one.
  Recorder(const Options& options, const Plan& plan, const RecordingOutput& output, pid_t pid,
           std::shared_ptr<DetourPlanner> planner = nullptr);

  // Adds the agent to the launch and starts the command. Gives the errno, which is then in the receipt, if it failed.
  int start(Supervisor& supervisor, Launch launch);
  void mark(const std::string& name) { collector_->mark(name); }
  void serve(ControlHandler& control);

  // Call refresh at this time on the monotonic clock, or earlier.
  [[nodiscard]] uint64_t refresh_due_ns() const { return finished_ ? no_deadline : receipt_writer_.refresh_due_ns(); }
  void refresh();

  // Processes that are still alive run on. Only the first call has any effect.
  const RunReceipt& finish(const Supervisor& supervisor, Receipt::Status status);
  [[nodiscard]] bool finished() const { return finished_; }
  // What finish has said of the pause, if it scanned processes that run on.
  [[nodiscard]] const std::optional<std::string>& pause_line() const { return pause_line_; }
  // Once it is finished: no module had the functions of a --pool.
  [[nodiscard]] bool missed_pool() const;

 private:
  const Command& command_;
  pid_t pid_;
  std::optional<ScanMode> scan_;
  ReceiptWriter receipt_writer_;
  CollectorOptions settings_;
  std::unique_ptr<Collector> collector_;
  bool finished_ = false;
  std::optional<std::string> pause_line_;
};

}  // namespace tinyprof::runner
