#include "shared/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>

#include "shared/base/error.h"
#include "shared/base/fd.h"
#include "shared/base/units.h"

namespace tinyprof {

namespace fs = std::filesystem;

void read_pieces(const fs::path& path, const std::function<void(std::string_view)>& consume) {
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) throw_errno("FileUnreadable", "cannot open", path);
  constexpr size_t piece_bytes = size_t{64} << 10;
  const auto piece = std::make_unique_for_overwrite<char[]>(piece_bytes);  // NOLINT(modernize-avoid-c-arrays)
  while (const ssize_t count = read(fd.get(), piece.get(), piece_bytes)) {
    if (count > 0) {
      consume({piece.get(), static_cast<size_t>(count)});
    } else if (errno != EINTR) {
      throw_errno("FileUnreadable", "cannot read", path);
    }
  }
}

std::string read_file(const fs::path& path, uint64_t max_bytes) {
  const auto check_size = [&](uint64_t size) {
    if (size > max_bytes) throw Error("FileTooLarge", "the limit for this file is " + format_bytes(max_bytes), path);
  };
  std::string content;
  std::error_code no_size;
  if (const uint64_t size = fs::file_size(path, no_size); !no_size) {
    check_size(size);
    content.reserve(size);
  }
  read_pieces(path, [&](std::string_view piece) {
    check_size(content.size() + piece.size());
    content += piece;
  });
  return content;
}

std::string read_text_file(const fs::path& path, uint64_t max_bytes) {
  const std::string content = read_file(path, max_bytes);
  if (content.find('\0') != std::string::npos) {
    throw Error("NotText", "the file is binary or UTF-16; save it as UTF-8", path);
  }
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::string text;
  text.reserve(content.size());
  for (size_t i = content.starts_with(byte_order_mark) ? byte_order_mark.size() : 0; i < content.size(); ++i) {
    if (content[i] != '\r' || content[i + 1] != '\n') text += content[i];
  }
  return text;
}

void write_all(int fd, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      throw_errno("FileUnwritable", "cannot write", path);
    }
  }
}

void make_private(int fd) {
  struct stat status = {};
  if (fstat(fd, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) return;
  const mode_t mode = S_ISDIR(status.st_mode) ? S_IRWXU : S_IRUSR | S_IWUSR;
  if ((status.st_mode & ACCESSPERMS) != mode) fchmod(fd, mode);
  if (status.st_uid == 0) give_to_sudo_user(fd);
}

std::optional<FileOwner> sudo_user() {
  const char* user = std::getenv("SUDO_UID");
  const char* group = std::getenv("SUDO_GID");
  if (user == nullptr || geteuid() != 0) return std::nullopt;
  const auto id = [](const char* text) {
    return text == nullptr ? -1U : static_cast<unsigned>(std::strtoul(text, nullptr, 10));
  };
  return FileOwner{id(user), id(group)};
}

void give_to_sudo_user(int fd) {
  if (const std::optional<FileOwner> caller = sudo_user()) {
    [[maybe_unused]] const int refused = fchown(fd, caller->user, caller->group);
  }
}

}  // namespace tinyprof
