#include "runner/processes/descendant_poller.h"

#include <unistd.h>

#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

ledger::ProcessNote describe(pid_t pid, const std::filesystem::path& executable, bool forked) {
  ledger::ProcessNote process;
  process.pid = pid;
  process.parent_pid = proc::read_process(pid).value_or(proc::Process{}).parent;
  process.origin = forked ? Origin::fork : Origin::exec;
  process.executable = executable;
  process.cwd = proc::cwd_of(pid);
  process.argv = proc::strings_of(pid, "cmdline");
  return process;
}

}  // namespace

DescendantPoller::DescendantPoller(pid_t command) : executables_{{command, proc::executable_of(command)}} {
  // An orphan of the command's may be here already, but the runner started all of its own before the command.
  for (const pid_t child : proc::children_of(getpid())) {
    if (child == command) break;
    other_children_.insert(child);
  }
}

std::vector<ledger::ProcessNote> DescendantPoller::poll(uint64_t age) {
  constexpr uint64_t credit_ns = 200'000'000;
  if (!budget_.allows(age + credit_ns)) return {};
  const TimeBudget::Use use(budget_);
  std::vector<ledger::ProcessNote> found;
  std::map<pid_t, std::filesystem::path> living;
  const std::filesystem::path runner = proc::executable_of(getpid());

  // Orphans become the runner's children.
  std::vector<std::pair<pid_t, pid_t>> queue;
  for (const pid_t child : proc::children_of(getpid())) {
    if (!other_children_.contains(child)) queue.emplace_back(child, 0);
  }
  for (size_t next = 0; next < queue.size(); ++next) {
    const auto [pid, parent] = queue[next];
    std::filesystem::path executable = proc::executable_of(pid);
    const auto known = executables_.find(pid);
    if (known == executables_.end()) {
      if (parent == 0 && executable == runner) continue;
      if (!executable.empty()) found.push_back(describe(pid, executable, parent != 0 && executable == living[parent]));
    } else if (executable.empty()) {
      executable = known->second;
    } else if (executable != known->second && !known->second.empty()) {
      found.push_back(describe(pid, executable, false));
    }
    if (!living.emplace(pid, executable).second) continue;
    for (const pid_t child : proc::children_of(pid)) queue.emplace_back(child, pid);
  }
  // The kernel's lists may skip a process while another ends.
  for (const auto& [pid, executable] : executables_) {
    if (!living.contains(pid) && proc::read_process(pid)) living.emplace(pid, executable);
  }
  executables_ = std::move(living);
  return found;
}

}  // namespace tinyprof::runner
