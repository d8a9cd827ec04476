#include "analyzer/ranking/flags.h"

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

}  // namespace tinyprof::analyzer
