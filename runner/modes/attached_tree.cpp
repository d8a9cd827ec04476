#include "runner/modes/attached_tree.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <thread>

#include "runner/base/messages.h"
#include "runner/transport/channel_host.h"
#include "shared/base/error.h"

namespace tinyprof::runner::attach {
namespace {

using namespace std::chrono_literals;

// Each once, and otherwise in the user's order.
std::vector<pid_t> ancestors_first(const std::vector<pid_t>& named) {
  std::vector<pid_t> pids;
  std::map<pid_t, long> depth;
  const auto is_named = [&](pid_t pid) { return std::ranges::count(named, pid) != 0; };
  for (const pid_t pid : named) {
    if (depth.emplace(pid, std::ranges::count_if(ancestors_of(pid), is_named)).second) pids.push_back(pid);
  }
  std::ranges::stable_sort(pids, {}, [&](pid_t pid) { return depth[pid]; });
  return pids;
}

bool has_ended(pid_t pid) {
  const auto process = proc::read_process(pid);
  return !process || process->ended;
}

}  // namespace

AttachedTree::AttachedTree(const Options& options)
    : options_(options), descendants_(options.no_children ? std::vector<pid_t>() : options.attach) {
  for (const pid_t pid : ancestors_first(options.attach))
    named_.emplace_back(pid, options.trust_seccomp).attachment.check();
}

AttachedTree::Process* AttachedTree::named(pid_t pid) {
  const auto found = std::ranges::find(named_, pid, [](const Process& process) { return process.target.pid(); });
  return found == named_.end() ? nullptr : &*found;
}

Secrets AttachedTree::secrets() const {
  Secrets secrets;
  for (const Process& process : named_) secrets.learn(proc::strings_of(process.target.living_thread(), "environ"));
  for (const proc::Process& process : descendants_.at_start()) secrets.learn(proc::strings_of(process.pid, "environ"));
  return secrets;
}

void AttachedTree::plan(DetourPlanner& planner) {
  planner_ = &planner;
  for (Process& process : named_) process.attachment.plan(planner);
  if (options_.pools.empty()) return;
  for (const proc::Process& descendant : descendants_.at_start()) {
    try {
      Process(descendant.pid, options_.trust_seccomp).attachment.plan(planner);
    } catch (const Error&) {
      continue;  // It is listed when its turn comes.
    }
  }
  if (const std::optional<Error> error = planner.unknown_function()) first().refuse(error->name(), error->cause());
}

pid_t AttachedTree::begin(Process& process, const std::function<bool()>& cancelled) {
  const pid_t hooked_at = process.attachment.begin(installed_agent(), session_, cancelled);
  if (attached_.empty()) collector_->started(process.target.pid());
  attached_.push_back(process.target.pid());
  longest_pause_ = std::max(longest_pause_, process.attachment.longest_pause());
  return hooked_at;
}

void AttachedTree::declare_refusal(const proc::Process& found, const Error& error) {
  ledger::ProcessNote process;
  process.pid = found.pid;
  process.parent_pid = found.parent;
  process.origin = Origin::attach;
  process.executable = proc::executable_of(found.pid);
  process.cwd = proc::cwd_of(found.pid);
  process.argv = command_line_of(found.pid, found.name);
  say(error.cause());
  collector_->not_attached(process, error.cause());
}

std::optional<pid_t> AttachedTree::attach_descendant(const proc::Process& found,
                                                     const std::function<bool()>& cancelled) {
  for (int tries = 1;; ++tries) {
    try {
      const auto refusal = [&](const char* name, const char* cause) {
        return Error(name, fmt::format("cannot attach to {} (pid {}): {}", found.name, found.pid, cause));
      };
      if (proc::read_process(found.pid).value_or(proc::Process{}).start_ns != found.start_ns)
        throw refusal("NoSuchProcess", "it has ended");
      if (cancelled()) throw refusal("Interrupted", "interrupted before its turn");
      Process process(found.pid, options_.trust_seccomp);
      process.attachment.check();
      process.attachment.plan(*planner_);
      return begin(process, cancelled);
    } catch (const Error& error) {
      if (await_next_try(error, tries)) continue;
      declare_refusal(found, error);
      return std::nullopt;
    }
  }
}

void AttachedTree::attach(Collector& collector, const std::function<bool()>& cancelled) {
  collector_ = &collector;
  session_ = protocol::Session::parse(collector.session_entry().c_str());
  std::optional<RunnersOwn> runners_own;
  std::vector<std::string> left_out;
  std::set<pid_t> seen;
  for (const Process& root : named_) {
    for (std::deque<proc::Process> queue{{.pid = root.target.pid(), .name = {}}}; !queue.empty(); queue.pop_front()) {
      const proc::Process& next = queue.front();
      if (!seen.insert(next.pid).second) continue;
      std::optional<pid_t> hooked_at;
      if (Process* process = named(next.pid)) {
        hooked_at = begin(*process, cancelled);
      } else if (maps_channel(next.pid, session_).value_or(false)) {
        continue;  // As after a clone that shares the memory or the parent of an attached process.
      } else if ((runners_own ? *runners_own : runners_own.emplace()).contains(next.pid)) {
        left_out.push_back(fmt::format("{} (pid {})", next.name, next.pid));
      } else {
        hooked_at = attach_descendant(next, cancelled);
      }
      if (options_.no_children) continue;
      std::ranges::copy(descendants_.unhooked_children(next.pid, hooked_at), std::back_inserter(queue));
    }
  }
  if (!left_out.empty())
    say(fmt::format("left out, as tinyprof-run's own shell or pipeline: {}", fmt::join(left_out, ", ")));
}

// The collector alone would not do: it knows neither a child that has yet to report, nor an exec that bypassed libc.
std::vector<pid_t> AttachedTree::with_agent() const {
  const std::vector<pid_t> recorded = collector_->open_processes().recorded;
  std::vector<pid_t> candidates = attached_;
  std::ranges::copy(younger_than_runner(), std::back_inserter(candidates));
  std::ranges::copy(recorded, std::back_inserter(candidates));
  // A collector that has failed knows of none, and an attach that was given up halfway may have left hooks.
  for (const Process& process : named_) candidates.push_back(process.target.pid());
  for (const proc::Process& process : descendants_.at_start()) candidates.push_back(process.pid);
  std::set<pid_t> seen;
  std::erase_if(candidates, [&](pid_t pid) {
    return !seen.insert(pid).second || !maps_channel(pid, session_).value_or(std::ranges::count(recorded, pid) != 0);
  });
  return candidates;
}

bool AttachedTree::has_starting_program() const {
  return !std::ranges::all_of(collector_->open_processes().starting, has_ended);
}

bool AttachedTree::lives() {
  if (!end_descriptors().empty()) return true;
  if (last_seen_living_ != 0 && maps_channel(last_seen_living_, session_).value_or(false)) return true;
  // One search misses a process that forks and ends, or completes an exec, in the meantime.
  for (int search = 0; search < 3; ++search) {
    const std::vector<pid_t> living = with_agent();
    last_seen_living_ = living.empty() ? 0 : living.front();
    if (!living.empty() || has_starting_program()) return true;
  }
  return false;
}

std::vector<int> AttachedTree::end_descriptors() const {
  std::vector<int> descriptors;
  for (const Process& process : named_) {
    if (!process.target.image_is_gone()) descriptors.push_back(process.target.end_descriptor());
  }
  return descriptors;
}

// False if something has to stay in the process.
bool AttachedTree::leave(pid_t pid) {
  std::optional<Process> unnamed;
  std::optional<std::string> rest;
  for (int tries = 1;; ++tries) {
    if (!maps_channel(pid, session_).value_or(true)) return true;
    try {
      Process* process = named(pid);
      if (process == nullptr || process->target.image_is_gone())
        process = &unnamed.emplace(pid, options_.trust_seccomp);
      rest = process->attachment.leave();
      break;
    } catch (const Error& error) {
      rest = error.cause() + "; its hooks remain, and only pass calls on";
      if (!await_next_try(error, tries)) break;
    }
  }
  if (!rest || !maps_channel(pid, session_).value_or(true)) return true;
  complain(fmt::format("could not wholly detach from pid {}: {}. Another --attach clears that away", pid, *rest));
  return false;
}

// A process hands the agent on until it has been left, so parents go first, and the search is repeated.
bool AttachedTree::leave() {
  if (collector_ == nullptr) return true;
  std::set<pid_t> given_up;
  const auto leave_each = [&](std::vector<pid_t> pids) {
    std::erase_if(pids, [&](pid_t pid) { return given_up.contains(pid); });
    for (const pid_t pid : pids) {
      if (!leave(pid)) given_up.insert(pid);
    }
    return !pids.empty();
  };
  leave_each(attached_);
  // A program that is starting gets some time to report, or the recording would have to call it unobserved.
  for (const auto deadline = Clock::now() + 2s;; std::this_thread::sleep_for(2ms)) {
    const bool is_starting = has_starting_program();
    if ((!leave_each(with_agent()) && !is_starting) || Clock::now() > deadline) return given_up.empty();
  }
}

bool AttachedTree::report_ends() {
  const bool all_ended = std::ranges::all_of(named_, [](const Process& process) {
    return process.target.image_is_gone() && process.target.ends_within(100ms);
  });
  for (const pid_t pid : collector_->open_processes().recorded) {
    if (has_ended(pid)) collector_->reaped(pid, std::nullopt);
  }
  if (all_ended) collector_->reaped(first().pid(), std::nullopt);
  return all_ended;
}

}  // namespace tinyprof::runner::attach
