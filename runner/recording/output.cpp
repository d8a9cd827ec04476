#include "runner/recording/output.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <zstd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <vector>

#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/checkpoint/dropped_past.h"
#include "shared/ledger/files/open.h"

namespace tinyprof::runner {
namespace {

namespace fs = std::filesystem;

bool names_ledger(const fs::path& name) {
  return name.native().ends_with(".jsonl") || name.native().ends_with(".jsonl.zst");
}

std::string head_of(const fs::path& path) {
  std::string head(ZSTD_DStreamInSize() * 2, '\0');  // Holds the first block of a compressed file.
  std::ifstream file(path, std::ios::binary);
  file.read(head.data(), static_cast<std::streamsize>(head.size()));
  head.resize(file.gcount());
  return head;
}

// A ledger's first line is metadata or trace.start. One that a killed runner left may end anywhere.
bool is_ledger(const fs::path& path, bool beside_recording) {
  std::string head = head_of(path);
  if (head.starts_with("\x28\xb5\x2f\xfd")) {
    std::string text(4096, '\0');
    ZSTD_inBuffer in{head.data(), head.size(), 0};
    ZSTD_outBuffer out{text.data(), text.size(), 0};
    const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
    ZSTD_decompressStream(context.get(), &out, &in);
    head = text.substr(0, out.pos);
  }
  const size_t line_end = head.find('\n');
  if (head.find("\"memtrace.") < line_end || head.find("\"trace.start\"") < line_end) return true;
  return beside_recording && line_end == std::string::npos && (head.empty() || head.starts_with("{\"v\""));
}

// Files that only a recording has.
bool proves_recording(const fs::path& file) {
  const fs::path name = file.filename();
  if (fnmatch("+([0-9]).+([0-9]).ledger?(.+([0-9]))", name.c_str(), FNM_EXTMATCH) == 0) return true;
  if (name == control_socket_name && fs::is_socket(file)) return true;
  if (name.extension() == ".new" && (name.stem() == Receipt::file_name || name.stem() == file_names::startup))
    return true;
  return (name == Receipt::file_name || name == file_names::startup) && fs::is_regular_file(file) &&
         head_of(file).find("\"tinyprof_version\"") != std::string::npos;
}

bool belongs_to_recording(const fs::path& file) {
  const std::string name = file.filename();
  return proves_recording(file) || name == Receipt::file_name ||
         (file.extension() == ".new" ? file.stem() : file.filename()) == ledger::DroppedPast::file_name ||
         std::ranges::find(file_names::all, name) != file_names::all.end();
}

// It begins with the given one, and asks for the same encoding.
fs::path numbered(const fs::path& name, unsigned number) {
  const std::string given = name.has_filename() ? name : name.parent_path();
  const char* ending = !names_ledger(name) ? "" : given.ends_with(".zst") ? ".jsonl.zst" : ".jsonl";
  return fmt::format("{}.{}{}", given, number, ending);
}

Error in_the_way(const fs::path& path) {
  return {"NotARecording", "this exists and is no recording, so it is never replaced; choose another name", path};
}

// The files of an older recording of this name. Throws Error if anything else is in the way.
std::vector<fs::path> older_files(const fs::path& name) {
  const fs::path folder = folder_for(name);
  std::vector<fs::path> older;
  if (fs::exists(fs::symlink_status(folder))) {
    if (!fs::is_directory(folder)) throw in_the_way(folder);
    older.assign(fs::directory_iterator(folder), {});
    if (!older.empty() && std::ranges::none_of(older, proves_recording)) throw in_the_way(folder);
    std::erase_if(older, [](const fs::path& file) { return !belongs_to_recording(file); });
  }
  if (!names_ledger(name)) return older;

  if (fs::is_directory(name)) throw in_the_way(name);
  const bool has_ledger = fs::is_regular_file(name) && !fs::is_empty(name);
  if (has_ledger && !is_ledger(name, !older.empty())) throw in_the_way(name);
  if (const fs::path copy = ledger::executable_copy_of(name); fs::exists(fs::symlink_status(copy))) {
    // With no ledger to give the digest, the folder shows that a recording of this name made the copy.
    if (has_ledger ? !ledger::owns_executable_copy(name) : older.empty()) throw in_the_way(copy);
    older.push_back(copy);
  }
  if (has_ledger) older.push_back(fs::canonical(name));  // A link stays, and is written through.
  return older;
}

// Those that are missing. Under sudo, the caller must be able to move and remove the recording.
void create_parents(const fs::path& folder) {
  const fs::path parent = (folder.has_filename() ? folder : folder.parent_path()).parent_path();
  if (parent.empty() || fs::exists(parent)) return;
  create_parents(parent);
  if (fs::create_directory(parent)) give_to_sudo_user(Fd(open(parent.c_str(), O_RDONLY | O_CLOEXEC)).get());
}

std::string variable_in(std::string_view& rest) {
  const size_t close = rest.find('}');
  if (!rest.starts_with('{') || close == std::string_view::npos) {
    throw Error("InvalidOutput", "%q needs a variable in braces, as in %q{RANK}");
  }
  const std::string name(rest.substr(1, close - 1));
  rest.remove_prefix(close + 1);
  const char* value = std::getenv(name.c_str());
  if (value == nullptr)
    throw Error("InvalidOutput", "the output's name has %q{" + name + "}, but " + name + " is not set");
  return value;
}

}  // namespace

fs::path folder_for(const fs::path& name) { return names_ledger(name) ? fs::path(name.native() + ".d") : name; }

std::string expand_output_pattern(std::string_view pattern, pid_t pid) {
  std::string name;
  for (size_t percent = 0; (percent = pattern.find('%')) != std::string_view::npos;) {
    name += pattern.substr(0, percent);
    const std::string_view code = pattern.substr(percent, 2);
    pattern.remove_prefix(percent + code.size());
    if (code == "%p") {
      name += std::to_string(pid);
    } else if (code == "%h") {
      utsname system{};
      uname(&system);
      name += system.nodename;
    } else if (code == "%q") {
      name += variable_in(pattern);
    } else if (code == "%%") {
      name += '%';
    } else {
      throw Error("InvalidOutput",
                  "the output's name has " + std::string(code) + "; it may have %p, %h, %q{VARIABLE} and %%");
    }
  }
  return name += pattern;
}

fs::path output_name(std::string_view pattern, const fs::path& program, pid_t pid) {
  if (!pattern.empty()) return expand_output_pattern(pattern, pid);
  constexpr size_t longest_name = 200;  // A file's whole name has at most 255 bytes.
  return "tinyprof." + program.filename().native().substr(0, longest_name) + "." + std::to_string(pid);
}

RecordingOutput::RecordingOutput(const fs::path& name, IfTaken choice) try : name_(name) {
  if (name_.empty() || name_ == "-") throw Error("InvalidOutput", "-o needs the name of a folder or of a .jsonl file");
  for (unsigned number = 2;; name_ = numbered(name, number++)) {
    try {
      claim(choice == IfTaken::replace);
      return;
    } catch (const Error& error) {
      if (choice != IfTaken::next_name || error.name() == "InvalidOutput") throw;
    } catch (const fs::filesystem_error& error) {
      // Another user's recording.
      if (choice != IfTaken::next_name || error.code() != std::errc::permission_denied ||
          !fs::exists(folder_for(name_)))
        throw;
    }
  }
} catch (const fs::filesystem_error& error) {
  throw Error("InvalidOutput", "cannot record here: " + error.code().message(), error.path1());
}

void RecordingOutput::claim(bool replace) {
  const fs::path folder = folder_for(name_);
  const auto check = [&] {
    std::vector<fs::path> older = older_files(name_);
    if (older.empty() || replace) return older;
    throw Error("RecordingExists", "there is a recording of this name; add --force to replace it",
                fs::exists(name_) ? name_ : folder);
  };
  if (!fs::exists(folder)) check();  // A refusal leaves no empty folder behind.
  create_parents(folder);
  const bool created = mkdir(folder.c_str(), S_IRWXU) == 0;
  if (!created && errno != EEXIST) throw_errno("InvalidOutput", "cannot record here", folder);
  lock_ = Fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const bool in_use = flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  // Under the lock, so that no other runner can begin and finish in between.
  const std::vector<fs::path> older = check();
  if (in_use) {
    throw Error("RecordingInUse", "another tinyprof-run is writing here; put %p in the name to give each its own",
                name_);
  }
  for (const fs::path& file : older) fs::remove(file);
  // A folder that the user has made, or keeps other files in, keeps its rights.
  if (created || (!older.empty() && fs::is_empty(folder))) make_private(lock_.get());

  destination_ = std::make_unique<Destination>(Destination{Folder(folder), {}});
  if (!names_ledger(name_)) return;
  const bool is_stream = fs::exists(name_) && !fs::is_regular_file(name_);
  destination_->main_ledger = {Folder(fs::absolute(name_).parent_path()), name_.filename(), is_stream};
}

fs::path RecordingOutput::shown_folder() const {
  std::error_code moved;
  return fs::equivalent(folder_for(name_), directory(), moved) ? folder_for(name_) : directory();
}

fs::path RecordingOutput::name() const { return shown_folder() == folder_for(name_) ? name_ : shown_folder(); }

fs::path RecordingOutput::name_to_read() const {
  const auto& file = destination_->main_ledger;
  return file && file->is_stream ? shown_folder() : name();
}

fs::path RecordingOutput::reset_file(std::string_view file) const {
  folder().create(std::string(file));
  return directory() / file;
}

void RecordingOutput::write(const RunReceipt& receipt) const {
  folder().replace(std::string(Receipt::file_name), [&](const Folder::Append& append) { receipt.write(append); });
}

void RecordingOutput::discard() const {
  try {
    for (const fs::path& file : older_files(name())) fs::remove(file);
  } catch (const std::exception&) {
    return;  // The error that led here is the one to report.
  }
  rmdir(directory().c_str());
}

void RecordingOutput::unlock() {
  const auto& file = destination_->main_ledger;
  if (!file || !file->is_stream) lock_ = Fd();
}

}  // namespace tinyprof::runner
