#include "runner/recording/recorder.h"

#include <utility>

#include "runner/detours/planner.h"
#include "runner/recording/scans.h"
#include "shared/base/clock.h"
#include "shared/symbols/files/name_cache.h"

namespace tinyprof::runner {
namespace {

Receipt with_pid(Receipt receipt, pid_t pid) {
  receipt.pid = pid;
  return receipt;
}

// The reports of a pool are not sampled, so GLib's would cost a sampled run too much.
std::shared_ptr<DetourPlanner> planner_for(const Options& options) {
  return std::make_shared<DetourPlanner>(
      options.pools, options.sample_bytes == 0,
      std::make_shared<symbols::DebugFiles>(options.debug_folders, options.debuginfod, symbols::users_name_cache()));
}

}  // namespace

std::shared_ptr<DetourPlanner> check_pools(const Options& options, const Command& command) {
  if (options.pools.empty()) return nullptr;
  const std::filesystem::path path = find_program(command).path;
  const auto program = symbols::try_open_elf(path);
  if (!program) return nullptr;
  std::shared_ptr<DetourPlanner> planner = planner_for(options);
  planner->plan({*program, path, {}, true});
  if (const std::optional<Error> error = planner->half_known_pool()) throw Error(*error);
  return planner;
}

CollectorOptions collector_options(const Options& options, const RecordingOutput& output, Secrets secrets,
                                   std::shared_ptr<DetourPlanner> planner) {
  CollectorOptions collector;
  collector.destination = &output.destination();
  collector.secrets = std::move(secrets);
  collector.heap = options.preload;
  collector.files = options.files;
  collector.compiler_traces = options.compiler_traces;
  collector.sample_bytes = options.sample_bytes;
  collector.max_bytes = options.max_bytes;
  collector.scan = options.scan.value_or(options.attach.empty() ? ScanMode::leaks : ScanMode::off);
  collector.attached = !options.attach.empty();
  collector.libunwind = options.unwinder == UnwinderKind::libunwind;
  collector.planner = planner ? std::move(planner) : planner_for(options);
  return collector;
}

Secrets secrets_of(const Plan& plan) {
  Secrets secrets;
  secrets.learn(environment_of({}));
  for (const auto& [name, value] : plan.command.environment) (void)secrets.masked(name, value.value_or(""));
  (void)secrets.masked(plan.command.argv);
  return secrets;
}

Plan without_secrets(Plan plan) {
  Secrets secrets = secrets_of(plan);
  for (auto& [name, value] : plan.command.environment) {
    if (value) value = secrets.masked(name, *value);
  }
  plan.command.argv = secrets.masked(std::move(plan.command.argv));
  for (std::vector<std::string>& step : plan.setup) step = secrets.masked(std::move(step));
  return plan;
}

Receipt first_receipt(const Options& options, const Plan& given) {
  const Plan plan = without_secrets(given);
  Receipt receipt;
  receipt.argv = plan.command.argv;
  receipt.cwd = folder_of(plan.command);
  receipt.command = command_text(plan);
  receipt.workload = options.catalog.workload;
  receipt.heap_recorded = options.preload;
  receipt.files = options.files;
  receipt.compiler_traces = options.compiler_traces;
  receipt.sample_bytes = options.sample_bytes;
  return receipt;
}

Recorder::Recorder(const Options& options, const Plan& plan, const RecordingOutput& output, pid_t pid,
                   std::shared_ptr<DetourPlanner> planner)
    : command_(plan.command),
      pid_(pid),
      scan_(options.scan),
      receipt_writer_(output, with_pid(first_receipt(options, plan), pid)),
      settings_(collector_options(options, output, secrets_of(plan), std::move(planner))),
      collector_(start_collector(settings_)) {}

bool Recorder::missed_pool() const { return settings_.planner->unknown_function().has_value(); }

int Recorder::start(Supervisor& supervisor, Launch launch) {
  launch.environment = collector_->prepare(find_program(command_).path, command_.argv, std::move(launch.environment));
  supervisor.on_reaped = [this](pid_t pid, proc::ExitStatus status) { collector_->reaped(pid, status); };
  const int error = supervisor.start(launch);
  if (error == 0) {
    collector_->started(pid_);
  } else {
    const SpawnFailure failure(command_, error);
    receipt_writer_.receipt.pid.reset();
    receipt_writer_.receipt.exit_code = failure.status;
    receipt_writer_.receipt.failure = failure.reason;
  }
  return error;
}

void Recorder::serve(ControlHandler& control) {
  control.serve(*collector_, [this](const CollectorResult& so_far) { receipt_writer_.update(so_far); });
}

void Recorder::refresh() {
  if (monotonic_ns() >= refresh_due_ns()) receipt_writer_.refresh(*collector_);
}

const RunReceipt& Recorder::finish(const Supervisor& supervisor, Receipt::Status status) {
  const Outcome& outcome = supervisor.outcome();
  RunReceipt& receipt = receipt_writer_.receipt;
  if (std::exchange(finished_, true)) return receipt;
  if (!outcome.all_ended) pause_line_ = scan_before_detach(scan_, *collector_);
  receipt.status = status;
  receipt.wall_ns = monotonic_ns() - supervisor.start_ns();
  receipt.terminate_sent = outcome.terminate_sent;
  receipt.kill_sent = outcome.kill_sent;
  if (outcome.exit_code) {
    receipt.exit_code = outcome.exit_code;
    if (outcome.fatal_signal != 0) receipt.signal = outcome.fatal_signal;
    receipt.usage = outcome.usage;
  }
  receipt_writer_.finish(collector_->finish());
  return receipt;
}

}  // namespace tinyprof::runner
