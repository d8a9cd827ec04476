#include "shared/symbols/files/name_cache.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "shared/base/digest.h"
#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/ledger/packed/column.h"

namespace tinyprof::symbols {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t max_file_bytes = 16 << 20;
constexpr uint64_t max_folder_bytes = 64 << 20;
constexpr size_t max_files = 512;

bool is_own_folder(const fs::path& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

// Under `sudo -E`, root must leave nothing in the caller's home.
bool make_own_folder(const fs::path& path) {
  if (is_own_folder(path)) return true;
  if (!path.has_relative_path() || !make_own_folder(path.parent_path())) return false;
  mkdir(path.c_str(), S_IRWXU);
  return is_own_folder(path);
}

void remove_oldest_files(const fs::path& folder) {
  std::multimap<fs::file_time_type, fs::directory_entry, std::greater<>> newest_first;
  for (const fs::directory_entry& file : fs::directory_iterator(folder))
    newest_first.emplace(file.last_write_time(), file);
  uint64_t bytes = 0;
  for (size_t count = 0; const auto& [time, file] : newest_first) {
    bytes += file.file_size();
    if (++count > max_files || bytes > max_folder_bytes) fs::remove(file);
  }
}

}  // namespace

fs::path users_name_cache() {
  const auto folder_in = [](const char* variable) {
    const char* const value = std::getenv(variable);
    return value != nullptr && *value == '/' ? fs::path(value) : fs::path();
  };
  if (const fs::path cache = folder_in("XDG_CACHE_HOME"); !cache.empty()) return cache / "tinyprof/names";
  const fs::path home = folder_in("HOME");
  return home.empty() ? home : home / ".cache/tinyprof/names";
}

NameCache::NameCache(const fs::path& folder, const std::string& build_id, std::span<const FileVersion> sources)
    : path_(folder / build_id), sources_(reinterpret_cast<const char*>(sources.data()), sources.size_bytes()) {
  static_assert(std::has_unique_object_representations_v<FileVersion>);
  // Another build of this program may find other names.
  struct stat self = {};
  stat("/proc/self/exe", &self);
  sources_ += TINYPROF_VERSION " " + std::to_string(self.st_size) + " " + std::to_string(self.st_mtime);
}

std::string NameCache::checksum_of(std::string_view content) const {
  Sha256 hash;
  hash.add(sources_);
  hash.add(content);
  return to_hex(hash.finish());
}

NamesByAddress NameCache::read() const try {
  // Most modules have none at first, and this is quicker than an exception.
  if (std::error_code missing; !is_own_folder(path_.parent_path()) || !is_regular_file(path_, missing)) return {};
  const std::string file = read_file(path_, max_file_bytes);
  const std::string_view content = std::string_view(file).substr(0, file.size() - 2 * sizeof(Digest));
  if (file.substr(content.size()) != checksum_of(content)) return {};
  NamesByAddress names;
  for (ledger::packed::ColumnReader in(content); !in.at_end();) {
    std::vector<ledger::SourceFrame>& frames = names[in.take()];
    frames.resize(in.take_below(content.size()));
    for (auto& [function, source_file, line, column] : frames) {
      function = in.take_text();
      source_file = in.take_text();
      line = static_cast<uint32_t>(in.take());
      column = static_cast<uint32_t>(in.take());
    }
  }
  return names;
} catch (const Error&) {
  return {};
}

void NameCache::write(const NamesByAddress& names) const {
  std::string draft;
  try {
    ledger::packed::ColumnWriter out;
    for (const auto& [address, frames] : names) {
      out.put(address);
      out.put(frames.size());
      for (const auto& [function, source_file, line, column] : frames) {
        out.put_text(function);
        out.put_text(source_file);
        out.put(line);
        out.put(column);
      }
    }
    out.put_bytes(checksum_of(out.bytes()));
    rlimit limit{};  // A write past `ulimit -f` would raise a signal.
    getrlimit(RLIMIT_FSIZE, &limit);
    if (out.bytes().size() > std::min(max_file_bytes, limit.rlim_cur) || !make_own_folder(path_.parent_path())) return;
    draft = path_.native() + ".XXXXXX";
    const Fd file(mkostemp(draft.data(), O_CLOEXEC));
    write_all(file.get(), out.bytes(), draft);
    fs::rename(draft, path_);
    remove_oldest_files(path_.parent_path());
  } catch (const std::exception&) {
    unlink(draft.c_str());
  }
}

}  // namespace tinyprof::symbols
