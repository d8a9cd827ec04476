#include "agent/transport/detour_sets.h"

#include <algorithm>

#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {
namespace {

constinit DetourSet sets[128] = {};
unsigned sets_used = 0;

}  // namespace

std::span<DetourSet> detour_sets() { return {sets, sets_used}; }

DetourSet* add_detour_set() {
  DetourSet* set = std::ranges::find(sets, nullptr, &DetourSet::module);
  if (set == std::end(sets)) return nullptr;
  sets_used = std::max(sets_used, static_cast<unsigned>(set - sets + 1));
  return set;
}

std::span<const protocol::PlannedDetour> ask_for_detours(ThreadWriter& writer, uint64_t module_bias) {
  using protocol::DetourAnswer;
  DetourAnswer* answer = writer.send_detour_request({.module_bias = module_bias});
  if (answer == nullptr) return {};
  writer.await_collector();
  uint64_t count = DetourAnswer::awaited;
  if (answer->count.compare_exchange_strong(count, 0) || count > DetourAnswer::capacity) return {};
  return {answer->detours, count};
}

void announce_detour_sets(ThreadWriter& writer, const link_map* module) {
  for (const DetourSet& set : detour_sets()) {
    if (set.module != nullptr && (module == nullptr || set.module == module)) writer.send(set.message);
  }
}

}  // namespace tinyprof::agent
