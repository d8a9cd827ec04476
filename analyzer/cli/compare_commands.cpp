// The flags of `diff` and `check`.
#include <unistd.h>

#include <charconv>
#include <cmath>

#include "analyzer/cli/command.h"
#include "analyzer/commands/compare/commands.h"
#include "analyzer/exports/html/export.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {
namespace {

namespace fs = std::filesystem;

// The results that two arguments name, as files or as folders that have a startup.json. None if both are recordings,
// or if they are folders and the flags ask about the heap. Throws Error for one of each kind.
std::optional<std::pair<StartupResult, StartupResult>> open_startup_results(const Invocation& invocation,
                                                                            const fs::path& before,
                                                                            const fs::path& after) {
  constexpr std::array heap_flags{"--to",        "--by",        "--max-peak", "--max-lost", "--max-leaked",
                                  "--max-calls", "--max-bytes", "--max-rss",  "--budget"};
  const auto* heap_flag = std::ranges::find_if(heap_flags, [&](const char* flag) { return invocation.has(flag); });
  std::array<fs::path, 2> paths{before, after};
  const bool file_given = std::ranges::any_of(paths, is_result_file);
  if (heap_flag != heap_flags.end()) {
    if (!file_given) return std::nullopt;
    throw Error("InvalidArgument", fmt::format("{} is about the heap, which start-up results do not have", *heap_flag));
  }
  for (fs::path& path : paths) {
    if (is_result_file(path / "startup.json")) path /= "startup.json";
  }
  const auto* other = std::ranges::find_if_not(paths, is_result_file);
  if (other == paths.end()) {
    invocation.refuse(
        {"--pid",          "--process",       "--scope",      "--from-seq", "--to-seq",     "--since",  "--until",
         "--binary",       "--debug-dir",     "--debuginfod", "--strict",   "--block-size", "--thread", "--alloc-fn",
         "--suppressions", "--runtime-leaks", "--top",        "--allow",    "--allow-exit", "--pool"},
        "is about recordings, and these are start-up results");
    return std::pair(StartupResult(paths[0]), StartupResult(paths[1]));
  }
  if (!file_given) return std::nullopt;
  if (access(other->c_str(), R_OK) != 0) throw_errno("FileUnreadable", "cannot open", *other);
  throw Error("InvalidArgument", "a start-up result can be compared only with another, and this is none", *other);
}

// In percent.
double tolerance_of(const Invocation& invocation) {
  constexpr double usual = 5;
  if (!invocation.has("--tolerance")) return usual;
  if (!invocation.has("--baseline")) throw Error("InvalidArgument", "--tolerance needs --baseline");
  const std::string typed = invocation.value("--tolerance");
  const std::string_view text = trim(typed);
  double percent = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), percent, std::chars_format::fixed);
  const std::string_view unit = trim({end, text.end()});
  // Without its sign, 0.5 could be a half or a two-hundredth.
  if (error != std::errc() || !std::isfinite(percent) || percent < 0 ||
      !(unit == "%" || (unit.empty() && percent == 0))) {
    throw Error("InvalidArgument", fmt::format("--tolerance takes a percentage such as 5%, not \"{}\"", typed));
  }
  return percent;
}

Flag compared_costs_flag() {
  return repeatable(
      {"--by", "COST", "Compare this cost, in place of lost, peak, leaked, calls, bytes and RSS", "", cost_names()});
}

Compared compared_of(const Invocation& invocation) {
  if (!invocation.has("--by")) {
    Compared usual{{Cost::lost, Cost::peak, Cost::leaked, Cost::calls, Cost::bytes}, true};
    if (invocation.has("--pool")) std::erase(usual.costs, Cost::lost);
    return usual;
  }
  Compared compared;
  for (const std::string& name : invocation.values("--by")) {
    if (std::ranges::count(compared.costs, cost_named(name)) == 0) compared.costs.push_back(cost_named(name));
  }
  return compared;
}

// Which peak `--since peak` and `--until peak` mean.
void choose_peak(std::span<const Cost> costs, std::initializer_list<Query*> queries) {
  const bool of_rss = !costs.empty() && std::ranges::all_of(costs, needs_snapshot);
  for (Query* query : queries) query->recording.unresolved.peak_is_of_rss = of_rss;
}

int run_diff(const Invocation& invocation) {
  std::vector<std::string> before = invocation.values("RECORDING");
  std::vector<std::string> after = invocation.values("--vs");
  if (after.empty()) {
    if (before.size() != 2) {
      throw Error("InvalidArgument",
                  "diff takes BEFORE AFTER or, to add up several on each side, BEFORE... --vs AFTER...");
    }
    after = {before.back()};
    before.pop_back();
  }
  const bool is_page = invocation.has("--to");
  if (is_page) {
    invocation.refuse({"--format", "--top"}, "does not go with --to html");
    if (!invocation.has("--output")) throw Error("InvalidArgument", "--to html needs -o FILE");
  } else {
    invocation.refuse({"--output", "--source"}, "goes with --to html");
  }
  if (before.size() == 1 && after.size() == 1) {
    if (const auto results = open_startup_results(invocation, before.front(), after.front())) {
      diff_startups(results->first, results->second, invocation.out());
      return 0;
    }
  }
  DiffOptions options{invocation.query_of(before), invocation.query_of(after), compared_of(invocation),
                      invocation.limit("--top")};
  choose_peak(options.compared.costs, {&options.before, &options.after});
  invocation.refuse_for_pool(options.compared.costs);
  invocation.refuse_leak_flags_without(options.compared.costs);
  if (!is_page) {
    diff_recordings(options, invocation.out());
    return 0;
  }
  for (const auto* side : {&before, &after}) {
    for (const std::string& path : *side) refuse_to_overwrite_recording(invocation, path);
  }
  export_diff_html(options, {invocation.value("--output"), invocation.values("--source")});
  return 0;
}

int run_check(const Invocation& invocation) {
  CheckOptions options;
  options.tolerance = tolerance_of(invocation);
  for (const Cost cost : {Cost::peak, Cost::lost, Cost::leaked, Cost::bytes}) {
    const std::string flag = fmt::format("--max-{}", info(cost).name);
    if (invocation.has(flag)) options.limits[cost] = parse_size(invocation.value(flag));
  }
  if (const auto calls = invocation.number("--max-calls")) options.limits[Cost::calls] = *calls;
  options.allowed = {invocation.values("--allow-exit"), invocation.values("--allow")};
  if (invocation.has("--thread"))
    invocation.refuse({"--max-rss"}, "is about whole processes, so it does not go with --thread");
  if (invocation.has("--pool"))
    invocation.refuse({"--max-rss", "--budget"}, "is about whole processes, so it does not go with --pool");
  if (invocation.has("--max-rss")) options.rss_limit = parse_size(invocation.value("--max-rss"));
  if (invocation.has("--budget")) options.budget.emplace(invocation.value("--budget"));
  if (!invocation.has("--baseline")) {
    invocation.refuse({"--by"}, "needs --baseline");
  } else if (const auto results =
                 open_startup_results(invocation, invocation.value("--baseline"), invocation.value("RECORDING"))) {
    return check_startup(results->first, results->second, options.tolerance, invocation.out());
  } else {
    options.baseline = invocation.query("--baseline");
    options.compared = compared_of(invocation);
  }
  if (options.measures()) {
    invocation.refuse_for_pool(options.costs());
    invocation.refuse_leak_flags_without(options.costs());
  } else if (options.budget) {
    invocation.refuse({"--alloc-fn", "--suppressions", "--runtime-leaks"},
                      "has no effect on a budget, which sees every call");
  } else {
    throw Error("InvalidArgument",
                "check needs --max-peak, --max-rss, --max-lost, --max-leaked, --max-calls, --max-bytes, --budget or "
                "--baseline");
  }
  options.recording = invocation.query();
  if (options.baseline) choose_peak(options.costs(), {&options.recording, &*options.baseline});
  return check_recording(options, invocation.out());
}

}  // namespace

std::vector<Subcommand> compare_commands() {
  return {
      {"diff",
       "What changed between two recordings, by function, or between two start-up results",
       with_site_flags(
           {with_several_values({"RECORDING", "PATH",
                                 "BEFORE AFTER: two recordings, or two startup.json. With --vs, all those before"}),
            with_several_values(
                {"--vs", "PATH", "The recordings after, as in BEFORE... --vs AFTER...; each side is added up"}),
            compared_costs_flag(),
            pool_flag(),
            {"--top", "N", "Show the first N functions", "15"},
            {"--to",
             "FORMAT",
             "Write one page that works offline, with a flame graph coloured by change",
             "",
             {"html"}},
            {"-o,--output", "FILE", "For html: where to; - is standard output"},
            source_flag()}),
       {"tinyprof-analyze diff before after", "tinyprof-analyze diff before after --by calls --top 30",
        "tinyprof-analyze diff before after --to html -o diff.html", "tinyprof-analyze diff old/rank* --vs new/rank*",
        "tinyprof-analyze diff before/startup.json after/startup.json"},
       run_diff},
      {"check",
       "A gate for CI: exits 1 if a limit is passed, the command failed or events were lost",
       with_site_flags({
           {"RECORDING", "PATH", "A recording or, with --baseline, a startup.json"},
           {"--max-peak", "SIZE", "The most heap that all processes together may have at once"},
           {"--max-rss", "SIZE", "The most RSS that they may have at once, with shared pages counted once"},
           {"--max-lost", "SIZE", "The most that they may lose every pointer to. The command must have been scanned"},
           {"--max-leaked", "SIZE", "The most that may be live at their ends, whether lost or reachable"},
           {"--max-calls", "N", "The most allocations that they may make"},
           {"--max-bytes", "SIZE", "The most that they may allocate in all"},
           {"--budget", "FILE", "A JSON file of limits on the totals and the sources of roots"},
           {"--baseline", "PATH", "An earlier recording or startup.json, which this one must not outgrow"},
           {"--tolerance", "PERCENT", "How far a figure may exceed the baseline's (default 5%)"},
           compared_costs_flag(),
           pool_flag(),
           repeatable({"--allow-exit", "CODE",
                       "Accept this status of the command: a number, a signal such as SIGTERM, killed, or timeout"}),
           repeatable(
               {"--allow", "REASON", "Accept a recording that is incomplete for this reason, as the failure names it"}),
       }),
       {"tinyprof-analyze check RECORDING --max-peak 64MiB --max-lost 0",
        "tinyprof-analyze check RECORDING --baseline main --tolerance 5%",
        "tinyprof-analyze check RECORDING --budget budget.json"},
       run_check},
  };
}

}  // namespace tinyprof::analyzer
