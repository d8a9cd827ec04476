// What the runner was started with and the command must get unchanged: signal mask, ignored signals and descriptors.
#pragma once

#include <csignal>

namespace tinyprof::runner {

// Call it before opening anything. A closed standard descriptor gets a stand-in that closes on exec, so that no file
// of the runner's is mistaken for it and the command finds it closed.
void occupy_standard_descriptors();

// Making one blocks the runner's signals for good: they are read from a descriptor, and a closed pipe or a file-size
// limit is an error from write, not a death.
class InheritedState {
 public:
  InheritedState();

  [[nodiscard]] const sigset_t& blocked() const { return blocked_; }
  // Whether the command is likely to be the only part of its job that uses the terminal.
  [[nodiscard]] bool has_terminal_to_itself() const { return alone_; }

  // For a forked child, just before its exec.
  void restore_signals() const;

  // Lets go of every inherited descriptor but standard error, once the last child has been forked. A pipe's other
  // end then sees the command close it, as it would without the runner.
  void release_descriptors() const;

 private:
  bool alone_;
  sigset_t blocked_{};
  sigset_t original_mask_{};
  struct sigaction original_on_child_ = {};
};

}  // namespace tinyprof::runner
