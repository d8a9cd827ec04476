// What the target has loaded, and the facts about its glibc that an attach relies on.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "runner/ptrace/target.h"
#include "shared/proc/remote_module.h"

namespace tinyprof::runner::attach {

using proc::RemoteModule;

struct Libc {
  const RemoteModule* module = nullptr;
  const RemoteModule* thread_library = nullptr;  // Before glibc 2.34: libpthread, if it is loaded.
  uint64_t dlopen = 0;                           // Or before 2.34 libc's private one, which has the same arguments.
  uint64_t signal_return = 0;                    // Code that makes rt_sigreturn.
  uint64_t system_call = 0;                      // Code that makes a system call and returns.
  // From the thread pointer. 0 if unknown.
  uint64_t errno_offset = 0;
  uint64_t dlerror_offset = 0;
  std::vector<uint64_t> string_functions;  // The versions of memcpy and its kin that were chosen for this processor.
};

class LoadedModules {
 public:
  // Waits for a process that has only just started. Throws Error if it cannot take the agent.
  explicit LoadedModules(const Target& target);

  // Reads the loader's list again.
  void refresh();

  [[nodiscard]] const std::vector<const RemoteModule*>& modules() const { return modules_; }
  [[nodiscard]] const RemoteModule& loader() const { return loader_; }
  [[nodiscard]] const Libc& libc() const { return libc_; }
  [[nodiscard]] Span loader_code() const;
  // Those that define malloc, other than glibc's and the agent.
  [[nodiscard]] const std::vector<const RemoteModule*>& allocators() const { return allocators_; }
  [[nodiscard]] const RemoteModule* executable() const { return executable_; }
  [[nodiscard]] const RemoteModule* agent() const { return agent_; }
  // Whether a thread is in dlopen, dlclose, dlsym or dl_iterate_phdr.
  [[nodiscard]] bool loader_is_locked() const;

 private:
  [[nodiscard]] RemoteModule find_loader() const;
  void classify(const RemoteModule& module, bool first);
  void inspect_libc();
  void find_loader_locks();

  const Target& target_;
  RemoteModule loader_;
  uint64_t rendezvous_;  // The loader's _r_debug.
  std::vector<uint64_t> loader_locks_;
  std::map<std::pair<uint64_t, uint64_t>, RemoteModule> known_;  // By bias and dynamic section.
  std::vector<const RemoteModule*> modules_;
  std::vector<const RemoteModule*> allocators_;
  const RemoteModule* executable_ = nullptr;
  const RemoteModule* agent_ = nullptr;
  Libc libc_;
};

}  // namespace tinyprof::runner::attach
