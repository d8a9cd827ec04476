// One start of the program: until it is ready, a pause, the idle measurement, and its end.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "runner/recording/output.h"
#include "runner/rounds/milestones.h"
#include "runner/supervise/inherited_state.h"
#include "shared/proc/memory.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {

constexpr Duration default_ready_timeout = std::chrono::seconds(45);

struct RoundResult {
  pid_t pid = 0;  // Of the measured program.
  std::string name;
  std::filesystem::path executable;
  size_t other_processes = 0;
  std::map<std::string, Milestone> milestones;
  bool warm_cache_hit = false;
  double idle_cpu_percent = 0;
  double idle_seconds = 0;
  proc::Pages pages;
  uint64_t threads = 0;
  uint64_t descriptors = 0;
  std::vector<proc::Mapping> mappings;  // With --mappings.
  bool exited_by_itself = false;
  std::vector<std::string> closing_lines;  // Of a recorded round.
};

struct RoundFailure {
  std::string cause;
  int status;  // For the runner to exit with.
  std::string last_stream{};
  std::vector<std::string> last_lines{};
};

struct RoundSettings {
  const Options& options;
  const Plan& plan;
  const RecordingOutput& output;
  const InheritedState& inherited;
  Duration exit_wait;
  bool recorded = false;
};

// Throws RoundFailure. Either way, no process and no copy of a folder is left.
RoundResult run_round(const RoundSettings& settings);

// The process to measure. `living` has parents before their children. If `name` is not empty, only that name counts.
std::optional<proc::Process> real_program(const std::vector<proc::Process>& living, const std::string& name);

}  // namespace tinyprof::runner
