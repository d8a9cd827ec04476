#include "runner/catalog/artifacts.h"

#include "runner/messages.h"
#include "shared/support/text.h"

namespace tinyprof::runner {

Command with_artifacts(const Options& options, Command command, const Output& output) {
  if (!options.artifacts) return command;
  const BenchControl& bench = options.bench;
  const auto given_if = [](bool wanted, std::string value) {
    return wanted ? std::optional(std::move(value)) : std::nullopt;
  };
  const auto file = [&](std::string_view name, bool wanted = true) {
    return given_if(wanted, output.reset_file(name));
  };
  command.environment.insert(
      command.environment.begin(),
      {{"BENCH_JSONL", file(file_names::bench)},
       {"BENCH_COZ_JSONL", file(file_names::coz)},
       {"BENCH_COZ_ANALYSIS_JSON", file(file_names::coz_analysis)},
       {"BENCH_COZ_EXPERIMENTS", given_if(bench.causal, "1")},
       {"BENCH_TRACY_JSONL", file(file_names::tracy, bench.tracy)},
       {"BENCH_TRACY_SUMMARY_JSONL", file(file_names::tracy_summary, bench.tracy)},
       {"BENCH_MIN_TIME_NS", bench.min_time ? std::optional(std::to_string(bench.min_time->count())) : std::nullopt},
       {"BENCH_FILTER", bench.filter},
       {"TINY_PROFILE_ALLOCATIONS_PATH", file(file_names::own_ledger, bench.trace_allocations)}});
  return command;
}

void mention_own_ledger(const Options& options, const Output& output) {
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
