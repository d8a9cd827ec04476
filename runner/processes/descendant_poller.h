// Finds the command's descendants, and their execs, where no agent announces them. It polls /proc, so it misses a
// process that lives only between two polls.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include "runner/base/time_budget.h"
#include "shared/ledger/model/notes.h"

namespace tinyprof::runner {

class DescendantPoller {
 public:
  explicit DescendantPoller(pid_t command);

  // The images that have begun since the last poll, parents first. Returns none when its time budget is used up.
  std::vector<ledger::ProcessNote> poll(uint64_t age);

 private:
  std::map<pid_t, std::filesystem::path> executables_;  // Of the living descendants.
  std::set<pid_t> other_children_;                      // The runner's other children.
  TimeBudget budget_{200};
};

}  // namespace tinyprof::runner
