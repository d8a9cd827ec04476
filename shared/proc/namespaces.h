// Pid namespaces. /proc numbers processes as the namespace that mounted it does, and after `unshare --pid` that is an
// ancestor of ours. A number as /proc has it is called listed.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace tinyprof::proc {

// Whether we run in the sandbox of gVisor, whose kernel is not Linux.
bool is_gvisor();

// The inode of /proc/PID/ns/KIND. 0 if it may not be read.
uint64_t namespace_of(pid_t listed, std::string_view kind);
uint64_t own_pid_namespace();

// The listed number of a process that has `pid` in our namespace. 0 if it cannot be told.
pid_t listed_as(pid_t pid);

// A process's numbers, from that in our namespace to that in its own. Empty if it has gone or is above us.
std::vector<pid_t> numbers_of(pid_t listed);

// The number in our namespace that was last given to a process or a thread. 0 if /proc lists other numbers.
pid_t newest_pid();

}  // namespace tinyprof::proc
