#include "runner/base/destination.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>

#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/base/units.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {

void append_leaving_room(int fd, std::string_view bytes, const std::filesystem::path& path) {
  constexpr uint64_t most_room = 64 << 20;
  // A file system with no fixed size gives 0 blocks.
  if (struct statvfs volume{}; fstatvfs(fd, &volume) == 0 && volume.f_blocks != 0) {
    const uint64_t room = std::min(most_room, volume.f_blocks * volume.f_frsize / 100);
    const uint64_t blocks = (bytes.size() + volume.f_frsize - 1) / volume.f_frsize;
    if (volume.f_bavail * volume.f_frsize < room + blocks * volume.f_frsize) {
      throw Error("DiskFull",
                  fmt::format("the disk is nearly full, so the recording stopped to leave {} free; --max-size keeps "
                              "a recording small",
                              format_bytes(room)),
                  path);
    }
  }
  write_all(fd, bytes, path);
}

// O_PATH, as a folder may let files be made in it and not be listed.
Folder::Folder(const std::filesystem::path& path)
    : fd_(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)), first_path_(absolute(path)) {
  if (!fd_) throw_errno("InvalidOutput", "cannot record here", path);
}

std::filesystem::path Folder::path() const {
  std::error_code unknown;
  const std::filesystem::path now = proc::target_of(proc::path_of(fd_));
  return equivalent(now, first_path_, unknown) || !exists(now, unknown) ? first_path_ : now;
}

Fd Folder::open_file(const std::string& name, int flags) const {
  Fd file(openat(fd_.get(), name.c_str(), flags | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) {
    const int cause = errno;
    const std::filesystem::path place = path() / name;
    errno = cause;
    throw_errno("FileUnwritable", (flags & O_CREAT) != 0 ? "cannot create the file" : "cannot open", place);
  }
  if ((flags & O_CREAT) != 0) make_private(file.get());
  return file;
}

Fd Folder::create(const std::string& name) const { return open_file(name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW); }

Fd Folder::create_through_link(const std::string& name) const { return open_file(name, O_RDWR | O_CREAT | O_TRUNC); }

// Not by O_TMPFILE, which NFS and others lack.
Fd Folder::create_unnamed() const {
  const std::string name = ".unnamed";
  Fd file = open_file(name, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW);
  remove(name);
  return file;
}

void Folder::append(const std::string& name, std::string_view bytes) const {
  append_leaving_room(open_file(name, O_WRONLY | O_NOFOLLOW).get(), bytes, first_path_ / name);
}

void Folder::replace(const std::string& name, std::string_view content) const {
  replace(name, [&](const Append& add) { add(content); });
}

void Folder::replace(const std::string& name, const std::function<void(const Append&)>& produce) const {
  const std::string draft = name + ".new";
  try {
    Fd file = create(draft);
    produce([&](std::string_view piece) { write_all(file.get(), piece, first_path_ / name); });
    if (close(file.release()) != 0) throw_errno("FileUnwritable", "cannot write", first_path_ / name);
    rename(draft, name);
  } catch (const Error&) {
    remove(draft);
    throw;
  }
}

void Folder::overwrite(const std::string& name, uint64_t offset, std::string_view bytes) const {
  const Fd file(openat(fd_.get(), name.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!file || pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) != std::ssize(bytes))
    throw_errno("FileUnwritable", "cannot write", first_path_ / name);
}

void Folder::rename(const std::string& from, const std::string& to) const {
  if (renameat(fd_.get(), from.c_str(), fd_.get(), to.c_str()) != 0)
    throw_errno("FileUnwritable", "cannot write", first_path_ / to);
}

void Folder::remove(const std::string& name) const { unlinkat(fd_.get(), name.c_str(), 0); }

}  // namespace tinyprof::runner
