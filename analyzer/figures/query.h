// What the user asks of a recording, whichever report answers.
#pragma once

#include <fmt/format.h>

#include "analyzer/attribution/leak_filter.h"
#include "analyzer/recording/analysis.h"
#include "analyzer/replay/at.h"
#include "shared/attribution/wrappers.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {

// Spells the command that a report suggests in its last line. Each member is the user's own arguments, quoted for a
// shell, with a space before each.
struct NextCommand {
  std::string recording;  // With the flags that pick processes, the window and names.
  std::string filters;    // --block-size, --thread and --pool.
  std::string wrappers;
  std::string suppressions;
  std::string runtime_leaks;

  [[nodiscard]] std::string report(std::string_view name) const {
    return fmt::format("tinyprof-analyze {}{}", name, recording);
  }
  [[nodiscard]] std::string top(Cost cost) const {
    return fmt::format("{} --by {}{}{}{}{}", report("top"), info(cost).name, filters, wrappers,
                       is_suppressible(cost) ? suppressions : "", counts_leaks(cost) ? runtime_leaks : "");
  }
  [[nodiscard]] std::string top_of_pool(Cost cost, std::string_view pool) const {
    return fmt::format("{} --pool {}", top(cost), shell_quote(pool));
  }
  [[nodiscard]] std::string leaks() const { return report("leaks") + filters + wrappers + suppressions; }
};

struct Query {
  RecordingRequest recording;
  LeakOptions leaks;
  Wrappers wrappers;
  NextCommand next;
  std::vector<std::filesystem::path> more_recordings = {};  // That a RecordingSum adds to the first.
};

// For the reports and exports of one cost.
struct CostQuery : Query {
  Cost cost = Cost::peak;
  std::optional<At> at;  // For a cost that needs a snapshot or a scan.
};

}  // namespace tinyprof::analyzer
