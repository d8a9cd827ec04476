// Plans the detours of each file of a run, once: for an allocator that is built into it, and for pools.
#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runner/detours/function_set.h"
#include "runner/detours/pool_functions.h"
#include "shared/base/error.h"
#include "shared/symbols/debug_files.h"

namespace tinyprof::runner {

using ModulePlan = std::vector<DetourSet>;

// A file as a process has loaded it.
struct ModuleFile {
  const symbols::ElfFile& elf;
  std::filesystem::path path;
  std::filesystem::path root;  // Of the file system that `path` is in. Empty for our own.
  bool is_executable;
};

// For any thread.
class DetourPlanner {
 public:
  // Without `finds_slices`, GLib's are recorded only if `pools` names them.
  DetourPlanner(const std::vector<PoolSpec>& pools, bool finds_slices,
                std::shared_ptr<symbols::DebugFiles> debug_files);

  // A file that cannot be read has an empty plan.
  std::shared_ptr<const ModulePlan> plan(const ModuleFile& file);

  // The error for a function of --pool that no file so far has had, with the nearest name.
  std::optional<Error> unknown_function();
  // The same, if no file to come can mend that: both functions must be in one, and this file has had only one of them.
  std::optional<Error> half_known_pool();

  [[nodiscard]] const std::shared_ptr<symbols::DebugFiles>& debug_files() const { return debug_files_; }
  // The word is 1 during the search for a debug file, which may be a download. It must outlive the planning.
  void tell_of_downloads(std::atomic<uint32_t>* word) { fetching_ = word; }

 private:
  struct SoughtPool {
    Pool pool;
    bool is_found = false;
    const FunctionName* missing = nullptr;  // In a file that had the other.
    std::optional<Error> error;             // Once it has been asked for.
  };

  ModulePlan make_plan(const ModuleFile& file);
  std::unique_ptr<symbols::ElfFile> debug_file_of(const ModuleFile& file);
  void plan_pools(std::span<const Symbol> symbols, const ModuleCode& code, const symbols::ElfFile& names,
                  ModulePlan& plan);
  [[nodiscard]] Error error_for(const FunctionName& name) const;

  std::mutex mutex_;
  std::vector<SoughtPool> pools_;
  bool finds_slices_;
  std::shared_ptr<symbols::DebugFiles> debug_files_;
  std::atomic<std::atomic<uint32_t>*> fetching_ = nullptr;
  std::map<std::pair<symbols::FileVersion, bool>, std::shared_ptr<const ModulePlan>> plans_;
  std::vector<std::filesystem::path> searched_;  // While a pool has not been found: the files with the symbols.
};

// The set's detours for a module that is loaded with this bias.
void append_detours(const DetourSet& set, uint64_t bias, std::vector<protocol::PlannedDetour>& detours);

}  // namespace tinyprof::runner
