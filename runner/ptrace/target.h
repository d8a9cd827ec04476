// The process to attach to, and the reasons for refusing it that can be seen without touching it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "shared/base/error.h"
#include "shared/base/fd.h"
#include "shared/proc/remote_memory.h"

namespace tinyprof::runner::attach {

using proc::RemoteMemory;

// What the system is known to say about a refused ptrace.
struct Rights {
  int yama_scope = 0;
  bool may_trace_any = false;  // CAP_SYS_PTRACE
  bool same_user = false;
  bool dumpable = false;
};
std::string why_not_permitted(const Rights& rights);

// `name` stands in if the process has none any more.
std::vector<std::string> command_line_of(pid_t thread, const std::string& name);

// If the refusal is one that passes when an exec is over, and has not come too often, waits a moment and gives true.
bool await_next_try(const Error& refusal, int tries);

class Target {
 public:
  explicit Target(pid_t pid);  // Throws Error.

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] const RemoteMemory& memory() const { return memory_; }
  // Becomes readable when the process has ended. Negative where there is no pidfd_open, as before Linux 5.3.
  [[nodiscard]] int end_descriptor() const { return handle_.get(); }

  // The first one is the main thread, which may have ended before the others.
  [[nodiscard]] std::vector<pid_t> threads() const;
  // The id under which /proc shows what all threads share.
  [[nodiscard]] pid_t living_thread() const;
  [[nodiscard]] uint64_t auxiliary_value(uint64_t type) const;
  [[nodiscard]] std::vector<std::string> argv() const;
  // Our own descriptor for a file that one of its threads has open. Empty if the system refuses that, as
  // Linux does before 5.6.
  [[nodiscard]] Fd copy_descriptor(pid_t thread, int number) const;
  // It has ended, or runs another program.
  [[nodiscard]] bool image_is_gone() const;
  [[nodiscard]] bool ends_within(std::chrono::milliseconds time) const;

  // Each throws an Error whose cause begins with the process.
  [[noreturn]] void refuse(const std::string& name, const std::string& cause) const;
  [[noreturn]] void refuse_as_gone() const;
  [[noreturn]] void refuse_as_untraceable(pid_t thread) const;

 private:
  [[nodiscard]] Fd open_handle() const;
  [[nodiscard]] Fd open_memory() const;

  pid_t pid_;
  std::string label_;
  Fd handle_;
  uint64_t start_ns_;  // Without a handle, this tells the process from a later one with its pid.
  RemoteMemory memory_;
  std::map<uint64_t, uint64_t> auxiliary_vector_;
};

}  // namespace tinyprof::runner::attach
