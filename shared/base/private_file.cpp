#include "shared/base/private_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

namespace tinyprof {

void make_private(int fd) {
  struct stat status = {};
  if (fstat(fd, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) return;
  const mode_t mode = S_ISDIR(status.st_mode) ? S_IRWXU : S_IRUSR | S_IWUSR;
  if ((status.st_mode & ACCESSPERMS) != mode) fchmod(fd, mode);
  if (status.st_uid == 0) give_to_sudo_user(fd);
}

void give_to_sudo_user(int fd) {
  const char* user = std::getenv("SUDO_UID");
  const char* group = std::getenv("SUDO_GID");
  if (user == nullptr || geteuid() != 0) return;
  const auto id = [](const char* text) {
    return text == nullptr ? -1U : static_cast<unsigned>(std::strtoul(text, nullptr, 10));
  };
  [[maybe_unused]] const int refused = fchown(fd, id(user), id(group));
}

}  // namespace tinyprof
