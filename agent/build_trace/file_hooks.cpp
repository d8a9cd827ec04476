// Opens and renames. libc's own functions are replaced, since fopen, opendir, mkstemp and others call them directly.
#include "agent/build_trace/file_hooks.h"

#include <fcntl.h>

#include <ctime>

#include "agent/base/image.h"
#include "agent/base/imports.h"
#include "agent/build_trace/compiler_hooks.h"
#include "agent/elf/elf_image.h"
#include "agent/hooks/install.h"
#include "agent/transport/connection.h"
#include "agent/transport/thread_writer.h"
#include "shared/protocol/messages.h"

namespace tinyprof::agent {
namespace {

struct FilePath {
  int directory;
  const char* text;
};

bool is_recording() { return connection.settings.files && !self.in_library_call; }

uint64_t now() {
  timespec time{};
  if (guarded_syscall<Syscall::get_time>(&time) != 0) note_seccomp_loss();
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// After the writer is entered, so that a forked child has become an image of its own.
protocol::FileCall call_at(uint64_t time) {
  const pid_t pid = current_pid();
  return {time, pid == image.pid ? 0 : pid};
}

// `buffer` has PATH_MAX bytes. It is left empty without /proc, and for what has no path, such as a pipe.
const char* path_of(int fd, char* buffer) {
  char link[48];
  TextBuffer{link} << "/proc/thread-self/fd/" << static_cast<uint64_t>(fd);
  const long size = guarded_syscall<Syscall::read_link>(link, buffer, PATH_MAX - 1);
  buffer[size > 0 && buffer[0] == '/' ? size : 0] = '\0';
  return buffer;
}

const char* folder_of(const FilePath& path, char* buffer) {
  if (path.text[0] == '/') return "";
  return path.directory == AT_FDCWD ? working_folder(buffer, PATH_MAX) : path_of(path.directory, buffer);
}

// Call it only after the open has succeeded, which proves that its path can be read.
void record_open(uint64_t time, const FilePath& path, uint32_t flags, int fd) {
  const ScopedWriter writer;
  if (!writer) return;
  const char* resolved = path_of(fd, writer->text());
  const bool known = *resolved != '\0';
  writer->send(protocol::OpenMessage{.call = call_at(time), .flags = flags, .fd = fd},
               {known ? resolved : path.text, known ? "" : folder_of(path, writer->text())});
}

template <class Call>
long observe_open(const FilePath& path, int flags, Call call) {
  if (const long fd = open_compiler_trace(path.text, flags); fd >= 0) return fd;
  if (!is_recording()) return call();
  const uint64_t time = now();
  const long fd = call();
  if (fd >= 0) record_open(time, path, flags, static_cast<int>(fd));
  return fd;
}

// `flags` is the first member of the call's structure, and may be read only if the kernel could read it.
template <class Call>
long observe_openat2(const FilePath& path, const uint32_t* flags, Call call) {
  if (!is_recording()) return call();
  const uint64_t time = now();
  const long fd = call();
  if (fd >= 0) record_open(time, path, *flags, static_cast<int>(fd));
  return fd;
}

template <class Call>
long observe_rename(const FilePath& from, const FilePath& to, Call call) {
  if (!is_recording()) return call();
  const uint64_t time = now();
  const long result = call();
  if (result != 0) return result;
  if (const ScopedWriter writer; writer) {
    writer->send(protocol::RenameMessage{.call = call_at(time)},
                 {from.text, folder_of(from, writer->text()), to.text, folder_of(to, writer->text() + PATH_MAX)});
  }
  return result;
}

// The functions that these hooks replace are cancellation points, and a thread may wait in them for a FIFO.
template <class... Values>
long cancellable(long number, Values... values) {
  int previous = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &previous);  // NOLINT(concurrency-*,cert-pos47-c)
  const long result = raw_syscall(number, values...);
  pthread_setcanceltype(previous, &previous);
  return result;
}

// The mode argument counts only with these flags. Without them the caller passed none, and the register holds garbage.
unsigned mode_for(int flags, unsigned mode) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? mode : 0;
}

constexpr int creat_flags = O_WRONLY | O_CREAT | O_TRUNC;

}  // namespace

void start_file_hooks() {
  if (!process.connected.load()) return;
  const bool is_compiler = start_compiler_hooks();
  if (!is_compiler && !connection.settings.files) return;
  const bool replaced = is_linked(pthread_setcanceltype) && install_file_hooks();
  if (is_compiler && replaced) ask_compiler_for_trace();

  if (!connection.settings.files || (replaced && !is_go_program())) return;
  send_blind_spot(protocol::BlindSpot::files_unseen);
}

long file_operation(long number, const Arguments& arguments) {
  const long* const value = arguments.values;
  const auto call = [&] { return raw_syscall(number, value[0], value[1], value[2], value[3], value[4], value[5]); };
  const auto integer = [&](int index) { return static_cast<int>(value[index]); };
  const auto here = [&](int index) { return FilePath{AT_FDCWD, reinterpret_cast<const char*>(value[index])}; };
  const auto at = [&](int index) { return FilePath{integer(index), here(index + 1).text}; };
  switch (number) {
    case SYS_open: return observe_open(here(0), integer(1), call);
    case SYS_creat: return observe_open(here(0), creat_flags, call);
    case SYS_openat: return observe_open(at(0), integer(2), call);
    case SYS_rename: return observe_rename(here(0), here(1), call);
    case SYS_renameat:
    case SYS_renameat2: return observe_rename(at(0), at(2), call);
    default: return observe_openat2(at(0), reinterpret_cast<const uint32_t*>(value[2]), call);
  }
}

// Each makes the system call that libc would have made, which a seccomp filter may insist on.
extern "C" {

long hook_openat(int directory, const char* path, int flags, unsigned mode) {
  return libc_result(observe_open({directory, path}, flags, [&] {
    return cancellable(SYS_openat, static_cast<unsigned>(directory), path, flags, mode_for(flags, mode));
  }));
}

// glibc has this function from 2.43.
long hook_openat2(int directory, const char* path, const uint32_t* how, size_t size) {
  return libc_result(
      observe_openat2({directory, path}, how, [&] { return cancellable(SYS_openat2, directory, path, how, size); }));
}

long hook_open(const char* path, int flags, unsigned mode) { return hook_openat(AT_FDCWD, path, flags, mode); }

long hook_open_nocancel(const char* path, int flags, unsigned mode) {
  return libc_result(observe_open({AT_FDCWD, path}, flags, [&] {
    return raw_syscall(SYS_openat, static_cast<unsigned>(AT_FDCWD), path, flags, mode_for(flags, mode));
  }));
}

long hook_creat(const char* path, unsigned mode) {
  return libc_result(observe_open({AT_FDCWD, path}, creat_flags, [&] { return cancellable(SYS_creat, path, mode); }));
}

long hook_rename(long from, long to) { return libc_result(file_operation(SYS_rename, {{from, to}})); }

long hook_renameat(long from_directory, long from, long to_directory, long to) {
  return libc_result(file_operation(SYS_renameat, {{from_directory, from, to_directory, to}}));
}

long hook_renameat2(long from_directory, long from, long to_directory, long to, unsigned flags) {
  if (flags == 0) return hook_renameat(from_directory, from, to_directory, to);
  const long result = file_operation(SYS_renameat2, {{from_directory, from, to_directory, to, flags}});
  return libc_result(result == -ENOSYS ? -EINVAL : result);
}

}  // extern "C"

}  // namespace tinyprof::agent
