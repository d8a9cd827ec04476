#include "analyzer/ranking/flags.h"

#include "analyzer/costs/cost.h"

namespace tinyprof::analyzer {

std::vector<Flag> with_site_flags(std::vector<Flag> flags) {
  flags.push_back({.name = "--alloc-fn",
                   .value = "NAME",
                   .help = "Charge what this function allocates to its callers; * stands for any characters",
                   .repeatable = true});
  flags.push_back({.name = "--suppressions",
                   .value = "FILE",
                   .help = "Leave out the leaks that these leak:PATTERN lines match, as LeakSanitizer does",
                   .repeatable = true});
  flags.push_back({"--runtime-leaks", "", "Do not set the runtime's own one-time blocks apart from the leaks"});
  return flags;
}

Flag compared_costs_flag() {
  return {.name = "--by",
          .value = "COST",
          .help = "Compare this cost, in place of peak, leaked, calls and bytes",
          .choices = cost_names(),
          .repeatable = true};
}

uint64_t limit_of(const Invocation& invocation, std::string_view flag) {
  const uint64_t limit = invocation.number(flag).value_or(UINT64_MAX);
  if (limit == 0) throw Error("InvalidArgument", fmt::format("{} must be at least 1", flag));
  return limit;
}

}  // namespace tinyprof::analyzer
