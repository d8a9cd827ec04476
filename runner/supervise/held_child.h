// A forked child, in a process group of its own, that waits before its exec. So its pid can be part of the recording's
// name, and nothing that the runner opens or changes afterwards reaches the command.
#pragma once

#include <sys/types.h>

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "runner/plan/command.h"
#include "runner/supervise/inherited_state.h"
#include "shared/base/fd.h"

namespace tinyprof::runner {

// The descriptors to become the child's 0, 1 and 2; -1 keeps the runner's.
using Streams = std::array<int, 3>;

struct Launch {
  std::vector<std::string> environment;
  // If not empty, existing files that the output is added to.
  std::filesystem::path stdout_file;
  std::filesystem::path stderr_file;
};

class HeldChild {
 public:
  // Takes the command's arguments and folder. Throws Error.
  HeldChild(const InheritedState& inherited, const Command& command, Streams streams = {-1, -1, -1});
  HeldChild(const HeldChild&) = delete;
  HeldChild& operator=(const HeldChild&) = delete;
  // A child that is still held ends without running anything.
  ~HeldChild();

  [[nodiscard]] pid_t pid() const { return pid_; }

  // Lets the child exec. Gives the errno if that failed, and 0 if the caller must now wait for it.
  int release(const Launch& launch);

 private:
  pid_t pid_ = 0;
  Fd socket_;  // Open while the child is held.
};

}  // namespace tinyprof::runner
