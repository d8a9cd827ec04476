// Makes a stopped thread run calls, and then puts it back as it was: every register, its signal mask, its errno and
// dlerror, and the system call that it was blocked in.
//
// Each call returns into rt_sigreturn, with a frame that holds the thread's own state. The tracer catches that and puts
// the state back itself; if the tracer is killed, the kernel does.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "runner/ptrace/loaded_modules.h"
#include "runner/ptrace/pause.h"

namespace tinyprof::runner::attach {

// Sees the system calls of a remote call.
struct CallWatcher {
  std::function<void(SystemCall&)> entering;                        // May change it.
  std::function<void(pid_t, const SystemCall&, long result)> left;  // Must not throw.
};

class BorrowedThread {
 public:
  // Whether it is one of libc's threads, with room on its stack for a signal frame, outside a restartable sequence.
  static bool can_borrow(const Target& target, pid_t thread, const Registers& registers);

  // Maps a stack for the calls, and `data_bytes` for place(). Every member throws Error.
  BorrowedThread(const Target& target, const Libc& libc, Pause& pause, pid_t thread, size_t data_bytes);
  BorrowedThread(const BorrowedThread&) = delete;
  ~BorrowedThread();

  [[nodiscard]] pid_t id() const { return id_; }
  // Copies the bytes into the process, and gives their address.
  uint64_t place(std::span<const std::byte> bytes);

  // For a function that takes no lock. The other threads stay stopped.
  void call(uint64_t function, uint64_t argument, const CallWatcher& watcher);
  // The pause lets the other threads go if the call seems to wait for one of them. Gives dlerror's text, if any.
  std::string call_dlopen(uint64_t path, int flags, const CallWatcher& watcher);

 private:
  struct State {
    Registers registers;
    std::vector<char> extended;  // As XSAVE writes it.
    uint64_t signal_mask = 0;
  };

  [[nodiscard]] std::vector<char> signal_frame(uint64_t stack_top, uint64_t& address) const;
  [[nodiscard]] Registers starting_at(uint64_t code, uint64_t stack, const SystemCall& arguments) const;
  long system_call(const SystemCall& call);
  void call_function(uint64_t function, const SystemCall& arguments, const CallWatcher& watcher, bool may_wait);
  void run(const Registers& start, const CallWatcher& watcher, bool may_wait);
  int await_event(Clock::time_point release_others_at);
  void restore();

  const Target& target_;
  const Libc& libc_;
  Pause& pause_;
  pid_t id_;
  State saved_;
  Span scratch_;
  uint64_t placed_ = 0;
  bool running_ = false;  // A call was given up on. It will return by itself, and needs its stack.
};

}  // namespace tinyprof::runner::attach
