// Stands in for pthread_setname_np, with the system calls and the results of glibc's.
#include <fcntl.h>
#include <sys/prctl.h>

#include "agent/base/imports.h"
#include "agent/hooks/system_calls.h"
#include "agent/transport/thread_names.h"

namespace tinyprof::agent {
namespace {

int error_of(long result) { return libc_result(result) < 0 ? errno : 0; }

int name_other_thread(const OtherThread& thread, const char* name, long length) {
  char path[48];
  TextBuffer{path} << "/proc/self/task/" << uint64_t{thread.id()} << "/comm";
  const long fd = raw_syscall(SYS_openat, syscalls::at_cwd, path, O_RDWR);
  if (failed(fd)) return error_of(fd);
  long written = -EINTR;
  while (written == -EINTR) written = raw_syscall(SYS_write, fd, name, length);
  raw_syscall(SYS_close, fd);
  if (written != length) return failed(written) ? error_of(written) : EIO;
  thread.name_changed(name);
  return 0;
}

}  // namespace

extern "C" int hook_pthread_setname_np(pthread_t thread, const char* name) {
  const size_t length = strlen(name);
  if (length >= sizeof(protocol::ThreadName)) return ERANGE;
  if (thread != pthread_self()) return name_other_thread(OtherThread(thread), name, static_cast<long>(length));
  return error_of(sandbox_operation(SYS_prctl, {{PR_SET_NAME, reinterpret_cast<long>(name)}}));
}

}  // namespace tinyprof::agent
