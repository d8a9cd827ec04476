// Loads the agent into one process, has it hook and record, and has it leave.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "runner/attach/hook_planner.h"
#include "runner/attach/safe_point_finder.h"
#include "runner/attach/seccomp.h"
#include "runner/ptrace/borrowed_thread.h"
#include "shared/protocol/attach.h"

namespace tinyprof::runner::attach {

// Every member throws Error.
class Attachment {
 public:
  // Changes nothing in the process.
  Attachment(const Target& target, bool trust_seccomp);
  // Throws if the process is already recorded, or if its seccomp filters forbid an attach. Changes nothing in it.
  void check();

  // Reads the files of its modules. It comes before begin.
  void plan(DetourPlanner& planner);
  // `session` is of this runner's channel. Gives the newest pid at the pause: later children have inherited the hooks.
  pid_t begin(const std::filesystem::path& agent, const protocol::Session& session,
              const std::function<bool()>& cancelled);
  // Gives what had to stay in the process, if anything. That is harmless, and the next attach clears it away.
  std::optional<std::string> leave();

  [[nodiscard]] Clock::duration longest_pause() const { return finder_.longest_pause(); }

 private:
  struct Port {
    uint64_t entry = 0;
    uint64_t control = 0;
    bool hooked = false;
  };

  [[nodiscard]] uint64_t port_address() const;
  [[nodiscard]] Port read_port() const;
  void refuse_if_recorded() const;
  [[nodiscard]] std::optional<std::vector<pid_t>> using_loader(const StoppedProcess& stopped) const;
  [[nodiscard]] std::optional<pid_t> thread_to_borrow(const StoppedProcess& stopped,
                                                      const std::function<bool(const ThreadState&)>& fits) const;
  Attempt load(const StoppedProcess& stopped, const std::filesystem::path& agent, const std::string& content);
  Attempt hook(const StoppedProcess& stopped, const PlannedHooks& hooks);
  Attempt remove_agent_state(const StoppedProcess& stopped, bool insist_on_loader);
  protocol::AttachRequest ask(const StoppedProcess& stopped, pid_t thread, protocol::AttachStep step,
                              const PlannedHooks& hooks = {}, const CallWatcher& watcher = {});

  const Target& target_;
  LoadedModules loaded_;
  SafetyRules rules_;
  SeccompCheck seccomp_;
  SafePointFinder finder_;
  std::optional<HookPlanner> hooks_;
  protocol::Session session_;
  std::string wait_reason_;  // Why the last stop was no safe point.
};

}  // namespace tinyprof::runner::attach
