#include "runner/rounds/homes.h"

#include <algorithm>
#include <cstdlib>

#include "runner/base/messages.h"
#include "shared/base/error.h"

namespace tinyprof::runner {
namespace {

namespace fs = std::filesystem;

struct HomeCopy {
  fs::path original;  // Canonical; empty if none was given.
  fs::path copy;
};

bool is_within(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

// A link into an original must lead into its copy, or the program would write through it.
fs::path target_for_copy(const fs::path& link, const std::vector<HomeCopy>& homes) {
  fs::path target = fs::read_symlink(link);
  std::error_code loops;
  const fs::path reached = fs::weakly_canonical(link.parent_path() / target, loops);
  for (const HomeCopy& home : homes) {
    if (is_within(reached, home.original)) return home.copy / reached.lexically_relative(home.original);
  }
  return target;
}

// Times are kept, since a program may judge its cache by them. Sockets and pipes hold no data, and are left out.
void copy_tree(const fs::path& from, const fs::path& to, const std::vector<HomeCopy>& homes, const fs::path& scratch) {
  const fs::file_status status = fs::symlink_status(from);
  if (fs::is_symlink(status)) return fs::create_symlink(target_for_copy(from, homes), to);
  if (fs::is_regular_file(status)) {
    fs::copy_file(from, to);
  } else if (fs::is_directory(status) && from != scratch) {
    fs::create_directory(to);
    for (const fs::path& entry : fs::directory_iterator(from)) copy_tree(entry, to / entry.filename(), homes, scratch);
    fs::permissions(to, status.permissions());
  } else {
    return;
  }
  fs::last_write_time(to, fs::last_write_time(from));
}

void unlock_tree(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_directory(fs::symlink_status(folder, ignored))) return;
  fs::permissions(folder, fs::perms::owner_all, fs::perm_options::add, ignored);
  for (fs::directory_iterator entry(folder, ignored), end; entry != end; entry.increment(ignored)) unlock_tree(*entry);
}

}  // namespace

ScratchFolder::ScratchFolder() {
  const char* given = std::getenv("TMPDIR");
  const fs::path parent = given != nullptr && *given != '\0' ? given : "/tmp";
  std::string name = parent / "tinyprof-round-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw_errno("FileUnwritable", "cannot make a temporary folder", parent);
  path_ = fs::canonical(name);
}

ScratchFolder::~ScratchFolder() {
  unlock_tree(path_);
  std::error_code error;
  fs::remove_all(path_, error);
  if (error) complain("cannot remove " + path_.native() + ": " + error.message());
}

std::vector<EnvironmentChange> make_homes(const RoundsOptions& options, const ScratchFolder& scratch) try {
  const fs::path data = scratch.path() / "data-home";
  const fs::path cache = scratch.path() / "cache-home";
  const auto home_copy = [&](const fs::path& given, const fs::path& home) {
    return HomeCopy{given.empty() ? given : fs::canonical(given),
                    options.app_name.empty() ? home : home / options.app_name};
  };
  const std::vector homes{home_copy(options.data_dir, data), home_copy(options.cache_dir, cache)};
  for (const HomeCopy& home : homes) {
    fs::create_directories(home.copy);
    if (!home.original.empty()) copy_tree(home.original, home.copy, homes, scratch.path());
  }
  return {{"XDG_DATA_HOME", data}, {"XDG_CACHE_HOME", cache}};
} catch (const fs::filesystem_error& error) {
  throw Error("CopyFailed", "cannot copy it for the round: " + error.code().message(), error.path1());
}

}  // namespace tinyprof::runner
