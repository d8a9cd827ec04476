// Reads files of /proc without allocating: with only the loader's own system calls and a few hundred bytes of stack.
#pragma once

#include "shared/syscalls/agent_syscalls.h"

namespace tinyprof::syscalls {

// Calls visit(const char*) with the start of each line. False if the file cannot be read. Each system call reads
// as much as fits in `piece`.
template <class Visit, unsigned long piece_size>
bool each_line_of(const char* path, char (&piece)[piece_size], Visit visit) {
  const long fd = guarded_syscall<Syscall::open_to_read>(path);
  if (fd < 0) return false;
  char line[96];
  unsigned length = 0;
  long size = 0;
  while ((size = guarded_syscall<Syscall::read>(fd, piece, sizeof piece)) > 0) {
    for (long at = 0; at < size; ++at) {
      if (piece[at] == '\n') {
        line[length] = '\0';
        length = 0;
        visit(static_cast<const char*>(line));
      } else if (length < sizeof line - 1) {
        line[length++] = piece[at];
      }
    }
  }
  guarded_syscall<Syscall::close>(fd);
  return size == 0;
}

template <class Visit>
bool each_line_of(const char* path, Visit visit) {
  char piece[512];
  return each_line_of(path, piece, visit);
}

}  // namespace tinyprof::syscalls
