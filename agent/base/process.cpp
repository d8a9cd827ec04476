#include "agent/base/process.h"

namespace tinyprof::agent {

constinit ProcessState process;
ForkGuard fork_guard;
constinit thread_local ThreadLocalState self;

}  // namespace tinyprof::agent
