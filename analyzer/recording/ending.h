// How a recorded command or process ended.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/render/rows.h"

namespace tinyprof::analyzer {

struct Ending {
  std::string who = "the command";
  std::optional<int32_t> exit_code = {};  // 128 plus the signal, for a death by signal. None if it ran on.
  std::optional<int32_t> signal = {};     // 0: it ended without exiting, and nobody saw of what.
  bool timed_out = false;
  bool oom_killed = false;
  std::vector<int32_t> others_oom_killed = {};  // The pids of the run's other processes that were.

  // It did not get to the end of its work, so its figures may be far too low.
  [[nodiscard]] bool is_abrupt() const { return signal || timed_out; }
  [[nodiscard]] bool needs_notice() const { return is_abrupt() || !others_oom_killed.empty(); }
  // "the command died of SIGABRT (signal 6)", "the command timed out", "the command exited with status 3".
  [[nodiscard]] std::string describe() const;
  // The first line of a report, if it needs one.
  [[nodiscard]] std::string notice() const;
  // The keys exit_code, killed, signal, signal_name, timed_out, oom_killed and other_oom_kills.
  void add_fields(Row& row) const;
};

// "SIGABRT", or "killed" for 0.
std::string signal_name(int32_t signal);

}  // namespace tinyprof::analyzer
