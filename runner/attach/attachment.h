// Loads the agent into one process, has it hook and record, and has it leave.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "runner/attach/borrowed_thread.h"
#include "runner/attach/moments.h"
#include "runner/attach/seccomp.h"
#include "shared/channel/attach.h"

namespace tinyprof::runner::attach {

// Finds an attach's hooks, in the process and in its forked children.
struct HookTrace {
  uint64_t port_address = 0;
  uint64_t token = 0;
  [[nodiscard]] bool is_in(const Target& target) const;
};

// Every member throws Error.
class Attachment {
 public:
  // Changes nothing in the process.
  Attachment(const Target& target, bool trust_seccomp);
  // Refuses for what only the agent or a stopped thread can tell. Changes nothing either.
  void check();

  // `set_up_channel` is given the process's empty memfd, during the pause.
  HookTrace begin(const std::filesystem::path& agent, const std::function<void(Fd)>& set_up_channel,
                  const std::function<bool()>& cancelled);
  // Gives what had to stay in the process, if anything. That is harmless, and the next attach clears it away.
  std::optional<std::string> leave();

  [[nodiscard]] Clock::duration longest_pause() const { return seeker_.longest_pause(); }

 private:
  struct Port {
    uint64_t entry = 0;
    uint64_t control = 0;
    bool hooked = false;
  };

  [[nodiscard]] uint64_t port_address() const;
  [[nodiscard]] Port read_port() const;
  void refuse_if_recorded() const;
  [[nodiscard]] std::optional<std::vector<pid_t>> using_loader(const Moment& moment) const;
  [[nodiscard]] std::optional<pid_t> lender(const Moment& moment,
                                            const std::function<bool(const Standing&)>& fits) const;
  Progress load(const Moment& moment, const std::filesystem::path& agent, const std::string& content);
  Progress hook(const Moment& moment, const CallWatcher& watcher);
  Progress clear_away(const Moment& moment, bool insist_on_loader);
  channel::AttachRequest ask(const Moment& moment, pid_t thread, channel::AttachStep step, const CallWatcher& watcher);

  const Target& target_;
  Program program_;
  SafetyRules rules_;
  SeccompCheck seccomp_;
  MomentSeeker seeker_;
  uint64_t token_;
  std::string hindrance_;  // Why the last moment would not do.
};

}  // namespace tinyprof::runner::attach
