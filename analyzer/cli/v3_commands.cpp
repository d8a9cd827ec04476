// The flags of v3's reports.
#include "analyzer/cli/command.h"
#include "analyzer/commands/v3/commands.h"

namespace tinyprof::analyzer {
namespace {

Flag top_flag() { return {"--top", "N", "Show only the first N sources and stacks"}; }
Flag frames_flag() { return {"--frames", "N", "Show at most N frames of each stack", "512"}; }

Flag tree_format_flag() {
  return {"--format",
          "FORMAT",
          "A tree for people, the default on a terminal; key=value lines; or one JSON object a line",
          "",
          {"tree", "text", "jsonl"}};
}

std::vector<Flag> operations_flags() {
  return {recording_argument(),
          {"--layer", "LAYER", "malloc; new and annotated allocators; or pages", "backing", choices<LayerChoice>()},
          top_flag(),
          frames_flag()};
}

V3Options v3_options(const Invocation& invocation, const char* error_name) {
  const uint64_t rows = invocation.limit("--top", error_name);
  const uint64_t frames = invocation.number("--frames").value_or(ledger::max_frames);
  if (frames == 0 || frames > ledger::max_frames) {
    throw Error(error_name, fmt::format("--frames must be from 1 to {}", ledger::max_frames));
  }
  const bool draws_tree =
      invocation.was_given("--format") ? invocation.value("--format") == "tree" : invocation.out().is_terminal();
  return {invocation.query(), rows, frames, draws_tree};
}

int run_roots(const Invocation& invocation) {
  constexpr uint64_t lines_of_tree = 10;
  RootsOptions options{v3_options(invocation, "InvalidCausalRootReportLimit"),
                       invocation.choice<Selection>("--selection"),
                       invocation.choice<RootsDetail>("--detail"),
                       {}};
  if (invocation.was_given("--sort")) options.sort = invocation.choice<RootMetric>("--sort");
  if (options.draws_tree) {
    const bool wants_callers = invocation.was_given("--frames") || invocation.was_given("--detail");
    if (!wants_callers || options.detail != RootsDetail::full) options.max_frames = 1;
    if (!invocation.has("--top")) options.max_rows = lines_of_tree;
  } else {
    invocation.refuse({"--alloc-fn"}, "goes with --format tree; the other formats keep every frame");
  }
  (options.draws_tree ? draw_roots : write_roots)(options, invocation.out());
  return 0;
}

template <Selection selection>
int run_operations(const Invocation& invocation) {
  write_operations(v3_options(invocation, "InvalidStackReportLimit"), selection,
                   invocation.choice<LayerChoice>("--layer"), invocation.out());
  return 0;
}

int run_operation(const Invocation& invocation) {
  constexpr uint64_t frames_of_tree = 4;
  V3Options options = v3_options(invocation, "InvalidStackReportLimit");
  if (options.draws_tree && !invocation.was_given("--frames")) options.max_frames = frames_of_tree;
  write_operation(options, invocation.number("ID").value_or(0), invocation.out());
  return 0;
}

}  // namespace

std::vector<Subcommand> v3_commands() {
  return {
      {"roots",
       "Each tree of calls, such as new -> malloc -> brk, charged to the call that began it",
       {recording_argument(),
        tree_format_flag(),
        alloc_fn_flag(),
        top_flag(),
        frames_flag(),
        {"--selection", "WHICH", "Roots that allocate, or frees and resizes too", "allocations", choices<Selection>()},
        {"--sort", "KEY", "What comes first", "high-water", choices<RootMetric>()},
        {"--detail", "LEVEL", "Totals, then sources, then stacks", "full", choices<RootsDetail>()}},
       {"tinyprof-analyze roots RECORDING --top 5",
        "tinyprof-analyze roots RECORDING --scope root/load --sort backing-bytes --detail sources"},
       run_roots},
      {"allocations",
       "Allocations and mappings for each stack, one layer at a time",
       operations_flags(),
       {"tinyprof-analyze allocations RECORDING --layer logical --top 10"},
       run_operations<Selection::allocations>},
      {"operations",
       "The same for every operation, frees and resizes too",
       operations_flags(),
       {"tinyprof-analyze operations RECORDING --layer physical"},
       run_operations<Selection::all>},
      {"operation",
       "One operation with its ancestors and descendants",
       {recording_argument(), {"ID", "N", "Its operation_id in the ledger"}, frames_flag(), tree_format_flag()},
       {"tinyprof-analyze operation RECORDING 42 --frames 4"},
       run_operation},
  };
}

}  // namespace tinyprof::analyzer
