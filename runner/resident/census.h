// Finds the command's descendants, and their execs, where no agent announces them. It looks from time to time, so it
// misses a process that lives only between two looks.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include "runner/resident/budget.h"
#include "shared/ledger/notes.h"

namespace tinyprof::runner {

class Census {
 public:
  explicit Census(pid_t command);

  // The images that have begun since the last look, parents first. Looks only as often as it can afford.
  std::vector<ledger::ProcessNote> newcomers(uint64_t age);

 private:
  std::map<pid_t, std::filesystem::path> executables_;  // Of the living descendants.
  std::set<pid_t> strangers_;                           // The runner's other children.
  Budget budget_{200};
};

}  // namespace tinyprof::runner
