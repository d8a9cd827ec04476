// The flags of the reports on one recording.
#include "analyzer/cli/command.h"
#include "analyzer/commands/commands.h"

namespace tinyprof::analyzer {
namespace {

template <auto write>
int run_query(const Invocation& invocation) {
  write(invocation.query(), invocation.out());
  return 0;
}

int run_top(const Invocation& invocation) {
  write_top(
      {invocation.cost_query("--by", Cost::peak), invocation.choice<Grouping>("--group"), invocation.limit("--top"),
       invocation.number("--callers").value_or(0), invocation.number("--depth").value_or(0),
       invocation.values("--match"), invocation.has("--histogram"), invocation.repeat({"--at"})},
      invocation.out());
  return 0;
}

std::optional<At> moment_of(const Invocation& invocation) {
  return invocation.has("--at") ? std::optional(At::parse(invocation.value("--at"))) : std::nullopt;
}

// Without --top, text keeps to a screen and JSONL has everything.
uint64_t rows_of(const Invocation& invocation, uint64_t in_text) {
  return invocation.has("--top") || !invocation.out().is_text() ? invocation.limit("--top") : in_text;
}

Flag scan_moment_flag() {
  return {"--at", "MOMENT", "Use the scan that is nearest to this moment, in place of the latest"};
}

int run_leaks(const Invocation& invocation) {
  write_leaks({invocation.query(), moment_of(invocation), invocation.repeat({"--at"}), rows_of(invocation, 5),
               invocation.number("--depth").value_or(0)},
              invocation.out());
  return 0;
}

int run_retainers(const Invocation& invocation) {
  write_retainers({invocation.query(), moment_of(invocation), invocation.repeat({"--at"}), rows_of(invocation, 16)},
                  invocation.out());
  return 0;
}

int run_resident(const Invocation& invocation) {
  const uint64_t top = invocation.number("--top").value_or(invocation.out().is_text() ? 3 : 20);
  const At at = moment_of(invocation).value_or(At::peak());
  Query query = invocation.query();
  query.recording.unresolved.peak_is_of_rss = true;
  write_resident({query, at, top == 0 ? SIZE_MAX : top, invocation.has("--samples")}, invocation.out());
  return 0;
}

int run_validate(const Invocation& invocation) { return validate(invocation.recording(), invocation.out()); }

}  // namespace

std::vector<Subcommand> recording_commands() {
  return {
      {"overview",
       "One screen: the verdict, totals, the heap over time, and the top call sites",
       with_site_flags({recording_argument()}),
       {"tinyprof-analyze RECORDING", "tinyprof-analyze RECORDING --since warm --until 30s"},
       run_query<write_overview>},
      {"top",
       "Call sites ranked by a cost, with their callers",
       with_site_flags({
           recordings_argument(),
           {"--by", "COST", "What to rank by: peak by default, and held with --at", "", cost_names()},
           cost_moment_flag(),
           {"--group", "UNIT", "What to sum the cost by", "line", choices<Grouping>()},
           {"--top", "N", "Show the first N", "10"},
           {"--callers", "N", "Show the N costliest callers of each", "2"},
           {"--depth", "N", "Follow callers for N levels", "1"},
           repeatable({"--match", "PATTERN", "Only stacks with this in a function, file or module"}),
           {"--histogram", "", "Add histograms of the blocks' sizes and lifetimes"},
           pool_flag(),
       }),
       {"tinyprof-analyze top RECORDING --by lost --suppressions lsan.supp",
        "tinyprof-analyze top RECORDING --by net --since=-10m", "tinyprof-analyze top rank0 rank1 rank2 --at 14:05",
        "tinyprof-analyze top RECORDING --by calls --group function --alloc-fn pool_get",
        "tinyprof-analyze top RECORDING --group thread-name",
        "tinyprof-analyze top RECORDING --by leaked --pool buf_acquire",
        "tinyprof-analyze top RECORDING --by bytes --match parse_row --depth 6 --histogram"},
       run_top},
      {"leaks",
       "What no pointer leads to any more, grouped under the block that heads each lost structure",
       {recording_argument(),
        scan_moment_flag(),
        {"--top", "N", "Show the first N sites. 5 in text and all in JSONL by default"},
        {"--depth", "N", "Show N levels of callers", "2"},
        alloc_fn_flag(),
        block_size_flag(),
        thread_flag(),
        suppressions_flag()},
       {"tinyprof-analyze leaks RECORDING", "tinyprof-analyze leaks RECORDING --suppressions glib.supp --top 20"},
       run_leaks},
      {"retainers",
       "What holds the memory that is still reachable, from each variable and thread down",
       {recording_argument(),
        scan_moment_flag(),
        {"--top", "N", "Show the N largest rows. 16 in text and all in JSONL by default"},
        alloc_fn_flag()},
       {"tinyprof-analyze retainers RECORDING", "tinyprof-analyze retainers RECORDING --at 10m --top 40"},
       run_retainers,
       {"--scope", "--from-seq", "--to-seq", "--since", "--until"}},
      {"resident",
       "Where resident memory is: RSS in parts that add up, each with its largest causes",
       {recording_argument(),
        {"--at", "MOMENT",
         "Which snapshot: the peak of RSS (the default), the exit, the nearest to a time, or a mark's"},
        {"--top", "N", "Causes to list under each part; 0 for all. 3 in text and 20 in JSONL by default"},
        {"--samples", "", "Add the kernel's counters over time, a line for each sample"},
        alloc_fn_flag()},
       {"tinyprof-analyze resident RECORDING", "tinyprof-analyze resident RECORDING --at exit",
        "tinyprof-analyze resident RECORDING --at 2.5s --top 10"},
       run_resident},
      {"processes",
       "The process tree, with each image's peak and exit status",
       {recording_argument()},
       {"tinyprof-analyze processes RECORDING"},
       run_query<write_processes>},
      {"validate",
       "Whether the recording is complete (exit 0), incomplete (1) or invalid (2), and why",
       {recording_argument()},
       {"tinyprof-analyze validate RECORDING", "zcat events.jsonl.gz | tinyprof-analyze validate - --binary ./bench"},
       run_validate,
       {"--debug-dir", "--debuginfod"}},
  };
}

}  // namespace tinyprof::analyzer
