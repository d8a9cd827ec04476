#include "runner/processes/process_id.h"

#include <cerrno>
#include <csignal>

#include "shared/proc/namespaces.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {

NamespacedPid NamespacedPid::in_runners(pid_t pid) { return {proc::own_pid_namespace(), pid}; }

bool ProcessId::is_gone() const { return vanished || (pid > 0 && kill(pid, 0) != 0 && errno == ESRCH); }

bool ProcessId::has_ended() const {
  return is_gone() || (pid > 0 && proc::read_process(proc::listed_as(pid)).value_or(proc::Process{}).ended);
}

}  // namespace tinyprof::runner
