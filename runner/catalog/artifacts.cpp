#include "runner/catalog/artifacts.h"

#include "runner/base/messages.h"
#include "shared/base/text.h"

namespace tinyprof::runner {

void add_bench_controls(const BenchControl& bench, Command& command) {
  std::vector<EnvironmentChange>& changes = command.environment;
  if (bench.causal) changes.push_back({"BENCH_COZ_EXPERIMENTS", "1"});
  if (bench.min_time) changes.push_back({"BENCH_MIN_TIME_NS", std::to_string(bench.min_time->count())});
  if (bench.filter) changes.push_back({"BENCH_FILTER", bench.filter});
}

Command with_artifacts(const Options& options, Command command, const RecordingOutput& output) {
  const BenchControl& bench = options.bench;
  if (!options.artifacts && !options.catalog.workload && bench == BenchControl()) return command;
  const auto file = [&](std::string_view name, bool wanted = true) {
    const std::string path = output.reset_file(name);
    return wanted ? std::optional(path) : std::nullopt;
  };
  command.environment.insert(command.environment.begin(),
                             {{"BENCH_JSONL", file(file_names::bench)},
                              {"BENCH_COZ_JSONL", file(file_names::coz)},
                              {"BENCH_COZ_ANALYSIS_JSON", file(file_names::coz_analysis)},
                              {"BENCH_TRACY_JSONL", file(file_names::tracy, bench.tracy)},
                              {"BENCH_TRACY_SUMMARY_JSONL", file(file_names::tracy_summary, bench.tracy)},
                              {"TINY_PROFILE_ALLOCATIONS_PATH", file(file_names::own_ledger, bench.trace_allocations)},
                              {"BENCH_COZ_EXPERIMENTS", std::nullopt},
                              {"BENCH_MIN_TIME_NS", std::nullopt},
                              {"BENCH_FILTER", std::nullopt}});
  return command;
}

void mention_own_ledger(const Options& options, const RecordingOutput& output) {
  if (!options.bench.trace_allocations) return;
  const std::filesystem::path ledger = output.shown(file_names::own_ledger);
  std::error_code missing;
  if (is_empty(ledger, missing) || missing) {
    say("the program wrote no ledger of its own to TINY_PROFILE_ALLOCATIONS_PATH");
  } else {
    say("the program's own ledger: tinyprof-analyze " + shell_quote(ledger.native()));
  }
}

}  // namespace tinyprof::runner
