// The seccomp filters that the runner was started under, which its command inherits.
#pragma once

#include "shared/protocol/environment.h"
#include "shared/syscalls/agent_syscalls.h"

namespace tinyprof::runner {

// Finds out by trying which of the agent's calls they kill for, and enters that in the session. The code that the
// runner shares with the agent then avoids those calls too.
void probe_own_filters(protocol::Session& session);

// These say whether the filters would kill for the calls that stop a process, or for those that look into a pipe.
bool own_filters_allow_ptrace();
bool own_filters_allow_tee();

// Whether they kill for this call of the agent's.
bool own_filters_forbid(syscalls::Syscall call);

}  // namespace tinyprof::runner
