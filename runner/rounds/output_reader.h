// Reads a program's standard output and error as lines, as fast as they come, and keeps the last few.
#pragma once

#include <poll.h>

#include <array>
#include <deque>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runner/supervise/held_child.h"

namespace tinyprof::runner {

struct OutputLine {
  std::string_view text;
  bool on_stderr;
  bool whole;  // If not, it is all that has come of the line, and will be given again.
};

class OutputReader {
 public:
  // libc holds back what is written to a pipe. With `line_by_line`, standard output is a pseudo-terminal instead.
  explicit OutputReader(bool line_by_line);

  // Returns whether the line was a message for the runner, which is then not among the last lines.
  std::function<bool(const OutputLine&)> on_line;

  // For the child. Once it has been forked, `close_childs_ends`.
  [[nodiscard]] Streams childs_ends() const;
  void close_childs_ends() { childs_ends_ = {}; }
  // Also adds the output to these existing files.
  void capture(const std::filesystem::path& out, const std::filesystem::path& err);

  std::span<pollfd> watched() { return watched_; }
  // Takes a bounded amount, so that a flood cannot hold up a deadline.
  void read_some();
  // For when every writer has ended.
  void read_rest();

  // Those of standard error or, if there are none, of standard output.
  [[nodiscard]] std::vector<std::string> last_lines() const;
  [[nodiscard]] bool wrote_to_stderr() const { return !streams_[1].last_lines.empty(); }

 private:
  struct Stream {
    Fd fd;
    Fd copy;
    std::filesystem::path copy_path;
    std::string unfinished;
    std::deque<std::string> last_lines;
  };

  bool read_from(size_t index);
  void finish_line(size_t index);

  std::array<Stream, 2> streams_;
  std::array<pollfd, 2> watched_{};
  std::array<Fd, 3> childs_ends_;
};

}  // namespace tinyprof::runner
