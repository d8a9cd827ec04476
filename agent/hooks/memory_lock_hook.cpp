// mlockall. The agent's memory must not count against the program's limit, which is 8 MiB for an ordinary user.
#include <sys/mman.h>
#include <sys/resource.h>

#include "agent/base/seccomp.h"
#include "agent/hooks/system_calls.h"
#include "agent/transport/connection.h"
#include "agent/transport/writer_memory.h"
#include "shared/syscalls/line_reader.h"

namespace tinyprof::agent {
namespace {

template <class Visit>
void each_own_range(Visit visit) {
  visit(process.agent);
  if (connection.control != nullptr)
    visit(Range{reinterpret_cast<uint64_t>(connection.control), sizeof(protocol::Control)});
  for (const WriterGroup* group = first_writer_group(); group != nullptr; group = group->next) {
    visit(group->private_memory());
    visit(group->shared_memory());
  }
}

// Calls visit(Range) with the mappings, less the agent's parts of them. False if there is no /proc.
template <class Visit>
bool each_range_of_program(Visit visit) {
  return syscalls::each_line_of("/proc/self/maps", [&](const char* line) {
    uint64_t start = take_number(line, 16);
    const uint64_t end = take_number(line, 16);
    if (static_cast<int64_t>(start) < 0) return;  // [vsyscall] is the kernel's.
    while (start < end) {
      Range next_own{end, 0};
      each_own_range([&](Range range) {
        if (range.start + range.size > start && range.start < next_own.start) next_own = range;
      });
      if (next_own.start > start) visit(Range{start, next_own.start - start});
      start = next_own.start + next_own.size;
    }
  });
}

// The kernel refuses MCL_CURRENT if the whole address space exceeds the limit. This does the same sum without the
// agent.
long lock_program_alone(long flags) {
  rlimit limit{};
  uint64_t bytes = 0;
  if (!may_call(Syscall::lock) || guarded_syscall<Syscall::get_lock_limit>(&limit) != 0 ||
      !each_range_of_program([&](Range range) { bytes += range.size; }) || bytes > limit.rlim_cur) {
    return -ENOMEM;
  }
  // First, so that nothing which another thread maps meanwhile is left out.
  if ((flags & MCL_FUTURE) != 0) raw_syscall(SYS_mlockall, flags & ~MCL_CURRENT);
  // Like mlockall, this ignores pages that cannot be brought in.
  each_range_of_program([&](Range range) {
    guarded_syscall<Syscall::lock>(range.start, range.size, (flags & MCL_ONFAULT) != 0 ? MLOCK_ONFAULT : 0);
  });
  return 0;
}

}  // namespace

long lock_all(long flags) {
  if ((flags & MCL_FUTURE) != 0) process.locks_new_memory.store(true);
  const long result = raw_syscall(SYS_mlockall, flags);
  if (result == -ENOMEM) return lock_program_alone(flags);
  if (result == 0) each_own_range([](Range range) { guarded_syscall<Syscall::unlock>(range.start, range.size); });
  return result;
}

extern "C" long hook_mlockall(unsigned flags) { return libc_result(lock_all(flags)); }

}  // namespace tinyprof::agent
