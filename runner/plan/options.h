// What the command line asks for.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runner/plan/command.h"
#include "runner/plan/pool.h"
#include "shared/base/clock.h"
#include "shared/freestanding/enum_names.h"

namespace tinyprof::runner {

// What a benchmark program is asked for, through its environment.
struct BenchControl {
  std::optional<std::string> filter;
  std::optional<Duration> min_time;
  bool causal = false;
  bool tracy = false;
  bool trace_allocations = false;

  bool operator==(const BenchControl&) const = default;
};

enum class Builder : uint8_t { cmake, zig };
enum class BuildMode : uint8_t { debug, safe, fast, small };
enum class WorkloadScope : uint8_t { step, binary, mixed };
enum class ListFormat : uint8_t { text, json };
constexpr auto names_of(Builder) { return name_list("cmake", "zig"); }
constexpr auto names_of(BuildMode) { return name_list("debug", "safe", "fast", "small"); }
constexpr auto names_of(WorkloadScope) { return name_list("step", "binary", "mixed"); }
constexpr auto names_of(ListFormat) { return name_list("text", "json"); }

enum class ScanMode : uint8_t { off, leaks, retainers };
constexpr auto names_of(ScanMode) { return name_list("off", "leaks", "retainers"); }

enum class UnwinderKind : uint8_t { fast, libunwind };
constexpr auto names_of(UnwinderKind) { return name_list("fast", "libunwind"); }

enum class ControlAction : uint8_t { mark, scan, stop };
constexpr auto names_of(ControlAction) { return name_list("mark", "scan", "stop"); }

// What a running recording is asked to do.
struct ControlRequest {
  static constexpr size_t max_mark_bytes = 4096;
  ControlAction action = ControlAction::mark;
  std::string mark;
};

struct CatalogOptions {
  std::filesystem::path file;  // Empty: the nearest tinyprof.toml.
  std::optional<std::string> workload;
  bool list = false;
  std::optional<WorkloadScope> scope;  // None: the catalog's.
  std::optional<BuildMode> mode;       // None: the catalog's.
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
  std::vector<std::filesystem::path> debug_folders;
  std::vector<PoolSpec> pools;
  uint64_t sample_bytes = 0;
  uint64_t max_bytes = 0;        // Of the recording; 0 is no limit.
  std::optional<ScanMode> scan;  // None: `leaks` for a command, and `off` for an attach.
  UnwinderKind unwinder = UnwinderKind::fast;

  std::optional<Duration> timeout;
  Duration grace = std::chrono::milliseconds(100);
  bool no_wait = false;

  bool dry_run = false;
  ListFormat format = ListFormat::text;
  bool artifacts = false;
  BenchControl bench;
  CatalogOptions catalog;
  RoundsOptions startup;

  std::vector<pid_t> attach;
  bool no_children = false;
  std::optional<Duration> duration;
  bool trust_seccomp = false;

  std::filesystem::path control;  // The recording that `request` is for.
  ControlRequest request;

  pid_t collect_for = 0;
};

}  // namespace tinyprof::runner
