// The runner's own exit statuses, which are those of timeout(1) and env(1).
#pragma once

namespace tinyprof::runner {

constexpr int exit_timed_out = 124;
constexpr int exit_runner_failed = 125;
constexpr int exit_cannot_run = 126;
constexpr int exit_not_found = 127;
constexpr int exit_signal_base = 128;

}  // namespace tinyprof::runner
