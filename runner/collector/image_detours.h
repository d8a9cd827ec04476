// The built-in allocators and the pools of one image: hands the agent their detours, and follows what comes of them.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "runner/detours/planner.h"
#include "runner/events/code_map.h"
#include "runner/events/custom_allocators.h"
#include "runner/rings/ring_reader.h"

namespace tinyprof::runner {

// Null if the file could not be opened. `pid` is as /proc lists the process.
std::shared_ptr<const ModulePlan> plan_of(DetourPlanner& planner, const symbols::Module* file, const std::string& path,
                                          pid_t pid, bool is_executable);

class ImageDetours {
 public:
  using Declare = std::function<void(const ledger::BlindSpotNote&)>;
  // With no `planner`, nothing is hooked.
  ImageDetours(DetourPlanner* planner, pid_t pid, ImageSymbolizer& names, CodeMap& code, CustomAllocators& pools,
               Declare declare);

  // After the code map has had the module.
  void add_module(const protocol::ModuleMessage& message);
  void remove_module(uint64_t start);
  // Writes the answer into the record.
  void answer(const Record& request);
  void take(const protocol::DetourSetMessage& message);

  // Declares what the symbolizer's thread has found so far.
  void declare_inlined();
  // No more records come.
  void end(Origin origin);
  // Its allocator has been hooked or declared, so signs of one need no further word.
  [[nodiscard]] bool knows_executables_allocator() const { return knows_executables_allocator_; }
  // The path of a module whose heap has been hooked, or nothing.
  [[nodiscard]] const std::string& hooked_module() const { return hooked_module_; }

 private:
  struct Planned {
    std::shared_ptr<const DetourSet> set;
    uint32_t module;
    uint64_t module_start;
    uint64_t bias;
  };
  struct InlineSearch {
    Planned planned;
    std::string obstacle;  // Set before `done`.
    std::atomic<bool> done = false;
  };

  void declare(const Planned& planned, const std::string& obstacle);
  void search_for_inlined(const Planned& planned);

  DetourPlanner* planner_;
  pid_t pid_;
  ImageSymbolizer& names_;
  CodeMap& code_;
  CustomAllocators& pools_;
  Declare declare_;
  std::map<uint64_t, Planned> awaited_;  // By first function, until the agent tells of them.
  std::vector<std::shared_ptr<InlineSearch>> searches_;
  bool knows_executables_allocator_ = false;
  std::string hooked_module_;
};

}  // namespace tinyprof::runner
