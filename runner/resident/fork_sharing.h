// Decides when to measure how much of a forked process's anonymous memory is still shared. It only does arithmetic.
//
// A copy on write leaves RSS as it was, and only smaps shows it, which is expensive. But each copy is a page fault, and
// the count of faults is cheap. A fault costs the process some fifty times what smaps takes for a page.
#pragma once

#include <cstdint>
#include <optional>

namespace tinyprof::runner {

class ForkSharing {
 public:
  // Is told each reading. The kernel counts a process's faults from its fork.
  void polled(uint64_t anonymous, uint64_t faults);
  void measured(uint64_t shared_anonymous);

  // Whether enough may have been copied since the last measurement to pay for another.
  [[nodiscard]] bool is_due() const;
  // Whether anything of note may have been copied since the fork.
  [[nodiscard]] bool may_have_copied() const;
  [[nodiscard]] std::optional<uint64_t> shared_anonymous() const { return shared_; }
  // The most that can have been copied since the fork.
  [[nodiscard]] uint64_t most_copied() const { return most_copied_; }

 private:
  std::optional<uint64_t> first_anonymous_;
  std::optional<uint64_t> shared_;
  uint64_t anonymous_ = 0;
  uint64_t most_copied_ = 0;
  uint64_t most_copied_when_measured_ = 0;
  bool copying_ = false;
  // Slows the measurements down. Doubles whenever most faults turn out not to have been copies.
  uint64_t backoff_ = 1;
};

}  // namespace tinyprof::runner
