#include "runner/collector/image_detours.h"

#include <algorithm>
#include <cstring>

#include "runner/blind_spots/descriptions.h"
#include "shared/proc/process.h"
#include "shared/symbols/module.h"

namespace tinyprof::runner {

std::shared_ptr<const ModulePlan> plan_of(DetourPlanner& planner, const symbols::Module* file, const std::string& path,
                                          pid_t pid, bool is_executable) {
  return file == nullptr ? nullptr : planner.plan({file->elf(), path, proc::path_of(pid, "root"), is_executable});
}

ImageDetours::ImageDetours(DetourPlanner* planner, pid_t pid, ImageSymbolizer& names, CodeMap& code,
                           CustomAllocators& pools, Declare declare)
    : planner_(planner), pid_(pid), names_(names), code_(code), pools_(pools), declare_(std::move(declare)) {}

void ImageDetours::add_module(const protocol::ModuleMessage& message) {
  using Role = CodeMap::Role;
  const auto [role, number, address] = code_.place_of(code_.ledger_address(message.start));
  if (planner_ == nullptr || message.is_agent != 0 || (role != Role::executable && role != Role::library)) return;
  const auto plan = plan_of(*planner_, names_.file_of(number), code_.path_of(number), pid_, role == Role::executable);
  if (!plan) return;
  for (const DetourSet& set : *plan) {
    const Planned planned{{plan, &set}, number, message.start, message.bias};
    knows_executables_allocator_ |= role == Role::executable && (set.has_malloc || set.is_known);
    if (!set.obstacle.empty()) declare(planned, set.obstacle);
    if (!set.detours.empty()) awaited_.emplace(message.bias + set.detours.front().start.function, planned);
  }
}

void ImageDetours::remove_module(uint64_t start) {
  std::erase_if(awaited_, [&](const auto& entry) {
    if (entry.second.module_start == start)
      declare(entry.second, "it was loaded in a way that the agent did not notice");
    return entry.second.module_start == start;
  });
}

void ImageDetours::answer(const Record& request) {
  using protocol::DetourAnswer;
  if (request.extra().size_bytes() < sizeof(DetourAnswer)) return;
  const uint64_t bias = request.fixed<protocol::DetourRequestMessage>().module_bias;
  std::vector<protocol::PlannedDetour> detours;
  for (const auto& [function, planned] : awaited_) {
    const bool is_asked = bias == planned.bias || bias == protocol::DetourRequestMessage::all_modules;
    if (is_asked && detours.size() + planned.set->detours.size() <= DetourAnswer::capacity)
      append_detours(*planned.set, planned.bias, detours);
  }
  auto* answer = reinterpret_cast<DetourAnswer*>(const_cast<uint64_t*>(request.extra().data()));
  std::ranges::copy(detours, answer->detours);
  uint64_t awaited = DetourAnswer::awaited;
  answer->count.compare_exchange_strong(awaited, detours.size());
}

void ImageDetours::take(const protocol::DetourSetMessage& message) {
  const auto entry = awaited_.extract(message.first_function);
  if (!entry) return;
  const Planned& planned = entry.mapped();
  const DetourSet& set = *planned.set;
  if (message.installed == 0) return declare(planned, "its code could not be changed");
  if (set.pool.empty()) {
    code_.set_built_in_allocator(planned.module_start, set.family);
    if (hooked_module_.empty()) hooked_module_ = code_.path_of(planned.module);
  } else {
    pools_.declare_hooked(message.pool, set.pool);
  }
  if (set.needs_search_for_inlined) search_for_inlined(planned);
}

// Only DWARF shows that, and the program should not wait for it to be read.
void ImageDetours::search_for_inlined(const Planned& planned) {
  const auto search = searches_.emplace_back(std::make_shared<InlineSearch>());
  search->planned = planned;
  names_.inspect(planned.module, [search](symbols::Module& file, symbols::DebugFiles& debug_files) {
    if (const auto copy = file.inlined_copy(search->planned.set->functions, debug_files))
      search->obstacle = inlined_into(copy->function, copy->into);
    search->done = true;
  });
}

void ImageDetours::declare_inlined() {
  std::erase_if(searches_, [&](const std::shared_ptr<InlineSearch>& search) {
    if (!search->done) return false;
    if (!search->obstacle.empty()) declare(search->planned, search->obstacle);
    return true;
  });
}

void ImageDetours::end(Origin origin) {
  if (const auto misread = pools_.misread_pool(origin == Origin::exec))
    declare_(misread_pool_spot(misread->pool, misread->is_size));
  for (const auto& [function, planned] : std::exchange(awaited_, {}))
    declare(planned, "the agent did not get to hook it before it ran");
}

void ImageDetours::declare(const Planned& planned, const std::string& obstacle) {
  const DetourSet& set = *planned.set;
  const std::string& path = code_.path_of(planned.module);
  if (!set.is_asked_for) return;
  declare_(set.pool.empty() ? unhooked_allocator_spot(set.family, set.has_malloc, path, obstacle)
                            : unhooked_pool_spot(set.pool, path, obstacle));
}

}  // namespace tinyprof::runner
