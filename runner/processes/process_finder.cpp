#include "runner/processes/process_finder.h"

#include <algorithm>
#include <vector>

#include "runner/base/channel_mapping.h"
#include "shared/proc/memory.h"
#include "shared/proc/namespaces.h"
#include "shared/proc/process.h"
#include "shared/protocol/layout.h"

namespace tinyprof::runner {

// Beyond this many numbers, or as many as /proc had entries, listing it is cheaper than trying each.
constexpr size_t numbers_worth_trying = 2048;

ProcessFinder::ProcessFinder() : newest_examined_(proc::newest_pid()) {}

void ProcessFinder::examine(pid_t listed) {
  const uint64_t pid_namespace = proc::namespace_of(listed, "pid");
  if (pid_namespace == proc::own_pid_namespace()) return;
  const std::vector<pid_t> numbers = proc::numbers_of(listed);
  if (numbers.size() > 1) candidates_.insert({numbers.back(), pid_namespace, listed});
}

// Numbers are given out in rising order, so each process is examined once, however many are alive.
void ProcessFinder::examine_new_processes() {
  const pid_t newest = proc::newest_pid();
  const size_t limit = numbers_worth_trying + 2 * size_after_listing_;
  if (newest < newest_examined_ || static_cast<size_t>(newest - newest_examined_) > limit ||
      candidates_.size() > limit) {
    return examine_all_processes();
  }
  while (newest_examined_ < newest) examine(++newest_examined_);
}

void ProcessFinder::examine_all_processes() {
  newest_examined_ = proc::newest_pid();
  candidates_.clear();
  const std::vector<pid_t> all = proc::all_processes();
  for (const pid_t listed : all) examine(listed);
  size_after_listing_ = all.size();
}

// `test` says whether a listed process, which has the reported number, is the one.
template <class Test>
ProcessId ProcessFinder::search(NamespacedPid reported, Test test) {
  bool perhaps_alive = false;
  const auto try_process = [&](pid_t listed) -> std::optional<ProcessId> {
    const std::vector<pid_t> numbers = proc::numbers_of(listed);
    const Match match = numbers.empty() || numbers.back() != reported.pid ? Match::no : test(listed);
    perhaps_alive |= match == Match::perhaps;
    if (match != Match::yes) return std::nullopt;
    uint64_t pid_namespace = numbers.size() == 1 ? proc::own_pid_namespace() : proc::namespace_of(listed, "pid");
    if (pid_namespace == 0) pid_namespace = unknown_namespace_--;
    return ProcessId{{pid_namespace, reported.pid}, numbers.front()};
  };
  const auto try_candidates = [&]() -> std::optional<ProcessId> {
    std::vector<pid_t> listed;
    const auto add_range = [&](uint64_t first, uint64_t last) {
      const auto end = candidates_.upper_bound({reported.pid, last, INT32_MAX});
      for (auto at = candidates_.lower_bound({reported.pid, first, 0}); at != end; ++at) listed.push_back(at->listed);
    };
    add_range(0, reported.pid_namespace == 0 ? UINT64_MAX : 0);
    if (reported.pid_namespace != 0) add_range(reported.pid_namespace, reported.pid_namespace);
    std::ranges::sort(listed, std::greater());  // It is probably a new one.
    for (const pid_t candidate : listed) {
      if (const auto id = try_process(candidate)) return id;
    }
    return std::nullopt;
  };

  if (reported.pid_namespace == 0) {
    if (const auto id = try_process(proc::listed_as(reported.pid))) return *id;
  }
  examine_new_processes();
  if (const auto id = try_candidates()) return *id;
  // A process that was being made at the last look had a number already, and no entry yet.
  examine_all_processes();
  if (const auto id = try_candidates()) return *id;
  if (reported.pid_namespace == 0) reported.pid_namespace = unknown_namespace_--;
  return {reported, 0, !perhaps_alive};
}

ProcessId ProcessFinder::find(NamespacedPid reported) {
  if (reported.pid_namespace == proc::own_pid_namespace()) return ProcessId::of(reported.pid);
  if (reported.pid_namespace > unknown_namespace_) return {reported};
  return search(reported, [&](pid_t listed) {
    const uint64_t actual = proc::namespace_of(listed, "pid");
    return actual == reported.pid_namespace ? Match::yes : actual == 0 ? Match::perhaps : Match::no;
  });
}

ProcessId ProcessFinder::find_by_slot(pid_t own_pid, uint32_t slot, pid_t forker) {
  return search({0, own_pid}, [&](pid_t listed) {
    const auto maps = proc::read_maps(listed);
    if (!maps) {
      const auto process = proc::read_process(listed);
      return process && forker != 0 && process->parent == proc::listed_as(forker) ? Match::yes : Match::perhaps;
    }
    const bool has_slot = std::ranges::any_of(*maps, [&](const proc::Mapping& mapping) {
      return mapping.offset == protocol::slot_offset(slot) && is_channel(mapping);
    });
    return has_slot ? Match::yes : Match::no;
  });
}

}  // namespace tinyprof::runner
