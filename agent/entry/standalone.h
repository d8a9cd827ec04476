// Recording without the runner: starts a collector that is not the program's child.
#pragma once

namespace tinyprof::agent {

// Set to 1, it says that the seccomp filters which the program is started under let it make a child.
inline constexpr char trust_variable[] = "TINYPROF_TRUST_SECCOMP=";

// True once connected to the new collector. If it cannot start, it says why on standard error.
bool start_own_collector(const char* output, char* const* environment);

}  // namespace tinyprof::agent
