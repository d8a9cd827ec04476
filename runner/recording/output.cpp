#include "runner/recording/output.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <zstd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <vector>

#include "shared/support/error.h"
#include "shared/support/receipt.h"

namespace tinyprof::runner {
namespace {

namespace fs = std::filesystem;

bool names_ledger(const fs::path& name) {
  return name.native().ends_with(".jsonl") || name.native().ends_with(".jsonl.zst");
}

fs::path folder_for(const fs::path& name) { return names_ledger(name) ? fs::path(name.native() + ".d") : name; }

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
  if (fnmatch("+([0-9]).+([0-9]).ledger", name.c_str(), FNM_EXTMATCH) == 0) return true;
  if (name.native() == std::string(Receipt::file_name) + ".new") return true;
  return (name == Receipt::file_name || name == file_names::startup) && fs::is_regular_file(file) &&
         head_of(file).find("\"tinyprof_version\"") != std::string::npos;
}

bool belongs_to_recording(const fs::path& file) {
  const std::string name = file.filename();
  return proves_recording(file) || name == Receipt::file_name ||
         std::ranges::find(file_names::all, name) != file_names::all.end();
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

Output::Output(fs::path name, bool replace) try : name_(std::move(name)) {
  if (name_.empty() || name_ == "-") throw Error("InvalidOutput", "-o needs the name of a folder or of a .jsonl file");
  const fs::path folder = folder_for(name_);
  directory_ = fs::absolute(folder);
  if (names_ledger(name_)) main_ledger_ = fs::absolute(name_);
  const auto in_the_way = [](const fs::path& path) {
    return Error("NotARecording", "this exists and is no recording, so it is never replaced; choose another name",
                 path);
  };

  std::vector<fs::path> older;
  if (fs::exists(folder)) {
    if (!fs::is_directory(folder)) throw in_the_way(folder);
    older.assign(fs::directory_iterator(folder), {});
    if (!older.empty() && std::ranges::none_of(older, proves_recording)) throw in_the_way(folder);
    std::erase_if(older, [](const fs::path& file) { return !belongs_to_recording(file); });
  }
  if (!main_ledger_.empty() && fs::is_directory(name_)) throw in_the_way(name_);
  if (!main_ledger_.empty() && fs::is_regular_file(name_) && !fs::is_empty(name_)) {
    if (!is_ledger(name_, !older.empty())) throw in_the_way(name_);
    older.push_back(fs::canonical(name_));  // A link stays, and is written through.
    older.emplace_back(name_.native() + ".exe");
  }
  if (!older.empty() && !replace) {
    throw Error("RecordingExists", "there is a recording of this name; add --force to replace it",
                fs::exists(name_) ? name_ : folder);
  }

  fs::create_directories(folder);
  lock_ = Fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Error("RecordingInUse", "another tinyprof-run is writing here; put %p in the name to give each its own",
                name_);
  }
  for (const fs::path& file : older) fs::remove(file);
} catch (const fs::filesystem_error& error) {
  throw Error("InvalidOutput", "cannot record here: " + error.code().message(), error.path1());
}

fs::path Output::shown(std::string_view file) const { return folder_for(name_) / file; }

fs::path Output::reset_file(std::string_view file) const {
  fs::path path = directory_ / file;
  if (!Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666))) {
    throw_errno("WriteFailed", "cannot create the file", path);
  }
  return path;
}

}  // namespace tinyprof::runner
