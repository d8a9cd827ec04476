#include "runner/base/destination.h"

#include <fcntl.h>

#include <cerrno>

#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {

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

void Folder::append(const std::string& name, std::string_view bytes) const {
  write_all(open_file(name, O_WRONLY | O_NOFOLLOW).get(), bytes, first_path_ / name);
}

void Folder::replace(const std::string& name, std::string_view content) const {
  const std::string draft = name + ".new";
  try {
    Fd file = create(draft);
    write_all(file.get(), content, first_path_ / name);
    if (close(file.release()) != 0 || renameat(fd_.get(), draft.c_str(), fd_.get(), name.c_str()) != 0) {
      throw_errno("FileUnwritable", "cannot write", first_path_ / name);
    }
  } catch (const Error&) {
    remove(draft);
    throw;
  }
}

void Folder::remove(const std::string& name) const { unlinkat(fd_.get(), name.c_str(), 0); }

}  // namespace tinyprof::runner
