// How the runner controls an agent in a process that it has stopped: it reads the AttachPort, and makes one thread call
// the port's entry with a request. All addresses are in the attached process.
#pragma once

#include <cstdint>

#include "shared/protocol/environment.h"

namespace tinyprof::protocol {

inline constexpr char attach_port_symbol[] = "tinyprof_attach_port";
// An agent stays loaded, so a later runner may meet an older one. This changes with these types and with the layout.
inline constexpr uint32_t attach_version = 7;

enum class AttachStep : uint32_t {
  begin,    // Makes a socket pair, into which the runner sends the channel at once; then hooks and records.
  unhook,   // Threads that are inside hooks finish their calls.
  release,  // The same, and unmaps the rings. No thread may be inside a hook.
};

enum class AttachAnswer : uint32_t {
  none,
  done,
  conflict,  // A thread is stopped at `conflicting_pc`, inside code that must be patched. Nothing was done.
  no_channel,
  no_ring,
};

struct AttachRequest {
  AttachStep step{};
  AttachAnswer answer{};
  uint64_t conflicting_pc = 0;
  bool loader_idle = false;  // Its list of modules may be walked.
  Session session;           // For `begin`. Its `filters` are those that the runner has read in this process.
  // Facts that the runner supplies, because the process may have no /proc or may have overwritten its arguments.
  uint64_t pid_namespace = 0;
  uint64_t forbidden_calls = 0;  // A SyscallSet, for the seccomp filters of all its threads.
  uint64_t executable = 0;       // A string.
  uint64_t argv = 0;             // Pointers to strings, and a null.
  // Two arrays of words: every address at which a thread will resume or return, sorted, and each thread's thread
  // pointer.
  uint64_t resume_addresses = 0;
  uint64_t resume_address_count = 0;
  uint64_t threads = 0;
  uint64_t thread_count = 0;
  // An array of MovedStart, for the exported functions of libc's malloc and of allocators' libraries.
  uint64_t starts = 0;
  uint64_t start_count = 0;
  // An array of PlannedDetour, for built-in allocators and pools.
  uint64_t detours = 0;
  uint64_t detour_count = 0;
};

struct AttachPort {
  uint32_t version;
  void (*entry)(AttachRequest&);
  const void* control;  // Where the agent keeps the address of the control block, or null if it has none.
  bool hooked;          // An attach's hooks are in place.
};

}  // namespace tinyprof::protocol
