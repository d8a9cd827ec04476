#include "runner/attach/hook_planner.h"

#include <algorithm>

#include "runner/detours/moved_starts.h"
#include "runner/symbolizer/run_files.h"
#include "shared/proc/memory.h"
#include "shared/proc/process.h"

namespace tinyprof::runner::attach {
namespace {

// The path of a file that has been deleted or replaced ends in " (deleted)", and so leads nowhere.
std::unique_ptr<symbols::ElfFile> open_mapped(pid_t pid, const proc::Mapping& mapping, bool is_executable) {
  const std::filesystem::path link = is_executable ? proc::path_of(pid, "exe") : link_to_file(pid, mapping);
  auto file = proc::target_of(link) == mapping.path ? symbols::try_open_elf(link) : nullptr;
  return file ? std::move(file) : symbols::try_open_elf(proc::as_seen_by(pid, mapping.path));
}

}  // namespace

std::vector<protocol::MovedStart> HookPlanner::exported_starts(const RemoteModule& module,
                                                               const symbols::ElfFile* file) const {
  const auto exports = [&](const char* name) { return module.definition(name).has_value(); };
  if (&module == loaded_.executable() ||
      (!exports("malloc") && std::ranges::none_of(protocol::allocator_signs, exports)))
    return {};
  std::vector<Span> functions;
  protocol::each_entry_point([&](const protocol::EntryKind&, const char* name) {
    const std::optional<Elf64_Sym> symbol = module.definition(name);
    if (symbol && is_defined_function(*symbol) && std::ranges::count(functions, symbol->st_value, &Span::start) == 0)
      functions.push_back({symbol->st_value, symbol->st_value + symbol->st_size});
  });
  std::vector<protocol::MovedStart> starts;
  const ModuleCode code = file != nullptr ? ModuleCode(*file) : ModuleCode(module, target_.memory());
  for (auto [start, refusal] : move_starts(code, functions)) {
    start.function += module.bias();
    if (refusal.empty()) starts.push_back(start);
  }
  return starts;
}

void HookPlanner::plan_new_modules(bool may_read_memory) {
  const pid_t pid = target_.living_thread();
  std::optional<std::vector<proc::Mapping>> mappings;
  for (const RemoteModule* module : loaded_.modules()) {
    if (by_module_.contains(module) || module == loaded_.agent() || module->bias() == loaded_.loader().bias()) continue;
    if (!mappings) mappings = proc::read_maps(pid).value_or(std::vector<proc::Mapping>());
    const auto mapping = std::ranges::find(*mappings, module->extent().start, &proc::Mapping::start);
    const bool is_executable = module == loaded_.executable();
    const bool has_file = mapping != mappings->end() && mapping->inode != 0;
    const std::unique_ptr<symbols::ElfFile> file = has_file ? open_mapped(pid, *mapping, is_executable) : nullptr;
    const bool is_vdso = mapping != mappings->end() && !has_file;
    if (!file && !is_vdso && !may_read_memory) continue;
    PlannedHooks& hooks = by_module_[module];
    bool has_built_in_heap = false;
    if (file && module != loaded_.libc().module) {
      const auto plan = planner_.plan({*file, mapping->path, proc::path_of(pid, "root"), is_executable});
      for (const DetourSet& set : *plan) {
        append_detours(set, module->bias(), hooks.detours);
        has_built_in_heap |= set.pool.empty() && !set.detours.empty();
      }
    }
    if (!has_built_in_heap) hooks.starts = exported_starts(*module, file.get());
  }
}

PlannedHooks HookPlanner::plan() {
  plan_new_modules(true);
  PlannedHooks all;
  for (const RemoteModule* module : loaded_.modules()) {
    const auto hooks = by_module_.find(module);
    if (hooks == by_module_.end()) continue;
    std::ranges::copy(hooks->second.starts, std::back_inserter(all.starts));
    std::ranges::copy(hooks->second.detours, std::back_inserter(all.detours));
  }
  return all;
}

}  // namespace tinyprof::runner::attach
