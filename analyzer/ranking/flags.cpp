#include "analyzer/ranking/flags.h"

#include "analyzer/resident/at.h"

namespace tinyprof::analyzer {

Flag alloc_fn_flag() {
  return {.name = "--alloc-fn",
          .value = "NAME",
          .help = "Charge what this function allocates to its callers; * stands for any characters",
          .repeatable = true};
}

std::vector<Flag> with_filter_flags(std::vector<Flag> flags) {
  flags.push_back({"--block-size", "MIN..MAX", "Only blocks and mappings of these sizes; either end may be left out"});
  flags.push_back({.name = "--suppressions",
                   .value = "FILE",
                   .help = "Leave out the leaks that these leak:PATTERN lines match, as LeakSanitizer does",
                   .repeatable = true});
  flags.push_back({"--runtime-leaks", "", "Do not set the runtime's own one-time blocks apart from the leaks"});
  return flags;
}

std::vector<Flag> with_site_flags(std::vector<Flag> flags) {
  flags.push_back(alloc_fn_flag());
  return with_filter_flags(std::move(flags));
}

Flag cost_moment_flag() {
  return at_flag("When the costs held, resident and pinned are measured, and pprof's inuse_ figures");
}

Flag exported_cost_flag() {
  return {"--cost", "COST", "What each stack is charged with; peak in folded stacks by default", "", cost_names()};
}

std::string next_top_command(const Invocation& invocation, Cost cost, std::string_view argument) {
  return fmt::format("{} --by {}{}{}", invocation.next_command("top", argument), info(cost).name,
                     invocation.repeat({"--block-size", "--alloc-fn"}),
                     counts_leaks(cost) ? invocation.repeat({"--suppressions", "--runtime-leaks"}) : "");
}

Flag compared_costs_flag() {
  return {.name = "--by",
          .value = "COST",
          .help = "Compare this cost, in place of peak, leaked, calls, bytes and RSS",
          .choices = cost_names(),
          .repeatable = true};
}

uint64_t limit_of(const Invocation& invocation, std::string_view flag) {
  const uint64_t limit = invocation.number(flag).value_or(UINT64_MAX);
  if (limit == 0) throw Error("InvalidArgument", fmt::format("{} must be at least 1", flag));
  return limit;
}

}  // namespace tinyprof::analyzer
