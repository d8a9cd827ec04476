#include "analyzer/render/output.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iterator>

#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/base/out_of_memory.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t flush_bytes = size_t{256} * 1024;

std::filesystem::path unfinished_path(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto status = std::filesystem::symlink_status(path, ignored);
  if (path == "-" || (exists(status) && !is_regular_file(status))) return path;
  return fmt::format("{}.{}.part", path.string(), getpid());
}

}  // namespace

Output::Output(const std::filesystem::path& path) : path_(path), target_(unfinished_path(path)) {
  if (path == "-") return;
  file_ = Fd(open(target_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file_) throw_errno("FileUnwritable", "cannot create the file", path);
  unfinished_ = target_ != path;
  if (unfinished_) remove_on_exit_for_memory(target_.c_str());
}

Output::~Output() {
  if (target_ != path_) remove_on_exit_for_memory(nullptr);
  if (unfinished_) unlink(target_.c_str());
}

std::string& Output::buffer() {
  if (buffer_.size() >= flush_bytes) flush();
  return buffer_;
}

void Output::vprint(fmt::string_view format, fmt::format_args args) {
  fmt::vformat_to(std::back_inserter(buffer()), format, args);
}

void Output::flush() {
  write_all(file_ ? file_.get() : STDOUT_FILENO, buffer_, file_ ? path_ : "standard output");
  buffer_.clear();
}

void Output::finish() {
  for (const auto& write : std::exchange(at_end_, {})) write(*this);
  flush();
  if (!unfinished_) return;
  if (rename(target_.c_str(), path_.c_str()) != 0) throw_errno("FileUnwritable", "cannot replace the file", path_);
  unfinished_ = false;
}

bool Output::is_terminal() const { return !file_ && isatty(STDOUT_FILENO) == 1; }

std::string Output::styled(Style style, std::string_view text) const {
  const char* no_color = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  const bool plain = style == Style::plain || (no_color != nullptr && *no_color != '\0') ||
                     (terminal != nullptr && std::string_view(terminal) == "dumb") || !is_terminal();
  if (plain) return std::string(text);
  constexpr std::array codes{"0", "1", "32", "1;33", "2"};
  return fmt::format("\x1b[{}m{}\x1b[0m", codes[static_cast<size_t>(style)], text);
}

}  // namespace tinyprof::analyzer
