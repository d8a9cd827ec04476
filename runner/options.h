// What the command line asks for.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runner/supervise/command.h"

namespace tinyprof::runner {

using Duration = std::chrono::nanoseconds;

// The runner's own exit statuses, as those of timeout(1) and env(1).
constexpr int exit_timed_out = 124;
constexpr int exit_runner_failed = 125;
constexpr int exit_cannot_run = 126;
constexpr int exit_not_found = 127;
constexpr int exit_signal_base = 128;

// What a benchmark program is asked for, through its environment.
struct BenchControl {
  std::optional<std::string> filter;
  std::optional<Duration> min_time;
  bool causal = false;
  bool tracy = false;
  bool trace_allocations = false;

  bool operator==(const BenchControl&) const = default;
};

inline const std::vector<std::string> builders{"cmake", "zig"};
inline const std::vector<std::string> build_modes{"debug", "safe", "fast", "small"};
inline const std::vector<std::string> workload_scopes{"step", "binary", "mixed"};

struct CatalogOptions {
  std::filesystem::path file;  // Empty: the nearest tinyprof.toml.
  std::optional<std::string> workload;
  bool list = false;
  std::string scope;  // Empty: the catalog's.
  std::string mode;   // Empty: the catalog's.
  std::vector<std::string> build_options;
};

struct RoundsOptions {
  int rounds = 0;
  std::string ready_event;
  std::optional<std::string> ready_line;
  std::string metric_prefix = "TINYPROF_METRIC";
  std::vector<std::string> event_prefixes;  // NAME=PREFIX
  std::vector<std::string> expectations;    // EVENT.KEY=VALUE
  std::string warm_cache = "warm_cache_loaded.hit";
  Duration settle = std::chrono::seconds(2);
  Duration idle = std::chrono::seconds(5);
  std::optional<Duration> exit_wait;
  std::string exit_after_variable;
  bool mappings = false;
  std::filesystem::path data_dir;
  std::filesystem::path cache_dir;
  std::string app_name;
  std::string process;
  bool needs_display = false;
  std::vector<std::string> identity;  // NAME=COMMAND
};

struct Options {
  std::vector<std::string> arguments;  // The command, or what is forwarded to the workload.
  std::filesystem::path cwd;
  std::vector<EnvironmentChange> environment;

  std::string output;  // A pattern. Empty: the default name.
  bool force = false;
  bool quiet = false;
  bool capture = false;
  bool preload = false;
  bool files = false;
  bool compiler_traces = false;
  bool debuginfod = false;
  uint64_t sample_bytes = 0;

  std::optional<Duration> timeout;
  Duration grace = std::chrono::milliseconds(100);
  bool no_wait = false;

  bool dry_run = false;
  std::string format = "text";
  bool artifacts = false;
  BenchControl bench;
  CatalogOptions catalog;
  RoundsOptions startup;

  pid_t attach = 0;
  std::optional<Duration> duration;
  bool trust_seccomp = false;

  pid_t collect_for = 0;
};

}  // namespace tinyprof::runner
