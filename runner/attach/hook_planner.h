// Prepares the detours of an attach, as far as it can before the process is paused.
#pragma once

#include <map>
#include <vector>

#include "runner/detours/planner.h"
#include "runner/ptrace/loaded_modules.h"

namespace tinyprof::runner::attach {

// As AttachRequest has them.
struct PlannedHooks {
  std::vector<protocol::MovedStart> starts;
  std::vector<protocol::PlannedDetour> detours;
};

class HookPlanner {
 public:
  HookPlanner(const Target& target, const LoadedModules& loaded, DetourPlanner& planner)
      : target_(target), loaded_(loaded), planner_(planner) {}

  // Reads the files of the modules.
  void prepare() { plan_new_modules(false); }
  // For the modules that are loaded now. The code of one whose file is gone is read from memory, which must have no
  // hooks of an earlier attach.
  PlannedHooks plan();

 private:
  void plan_new_modules(bool may_read_memory);
  [[nodiscard]] std::vector<protocol::MovedStart> exported_starts(const RemoteModule& module,
                                                                  const symbols::ElfFile* file) const;

  const Target& target_;
  const LoadedModules& loaded_;
  DetourPlanner& planner_;
  std::map<const RemoteModule*, PlannedHooks> by_module_;
};

}  // namespace tinyprof::runner::attach
