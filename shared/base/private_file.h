// A recording holds command lines, paths and a copy of the program, so its files are their owner's alone.
#pragma once

namespace tinyprof {

// Takes every right to an open file or folder from other users. Under sudo, it goes to the user who called that. A pipe
// or a device stays as it is, as does a file on a volume that has no owners.
void make_private(int fd);

// Only the change of owner under sudo.
void give_to_sudo_user(int fd);

}  // namespace tinyprof
