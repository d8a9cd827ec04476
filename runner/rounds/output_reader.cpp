#include "runner/rounds/output_reader.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <cerrno>
#include <cstdlib>

#include "shared/base/error.h"
#include "shared/base/file.h"

namespace tinyprof::runner {
namespace {

constexpr size_t longest_line = 1 << 20;  // A longer one counts as several.
constexpr int pipe_bytes = 1 << 20;
constexpr size_t read_bytes = 64 << 10;

void open_pipe(Fd& ours, Fd& childs) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("SpawnFailed", "cannot make a pipe");
  ours = Fd(ends[0]);
  childs = Fd(ends[1]);
  fcntl(ours.get(), F_SETPIPE_SZ, pipe_bytes);
}

bool open_terminal(Fd& ours, Fd& childs) {
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  ours = Fd(posix_openpt(flags));
  if (!ours || unlockpt(ours.get()) != 0) return false;
  childs = Fd(open(ptsname(ours.get()), flags));
  termios modes{};
  if (tcgetattr(childs.get(), &modes) != 0) return false;
  cfmakeraw(&modes);
  const winsize size{24, 200, 0, 0};
  ioctl(childs.get(), TIOCSWINSZ, &size);
  return tcsetattr(childs.get(), TCSANOW, &modes) == 0;
}

}  // namespace

OutputReader::OutputReader(bool line_by_line) {
  childs_ends_[0] = Fd(open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (!line_by_line || !open_terminal(streams_[0].fd, childs_ends_[1])) open_pipe(streams_[0].fd, childs_ends_[1]);
  open_pipe(streams_[1].fd, childs_ends_[2]);
  for (size_t i = 0; i < streams_.size(); ++i) {
    fcntl(streams_[i].fd.get(), F_SETFL, O_NONBLOCK);
    watched_[i] = {streams_[i].fd.get(), POLLIN, 0};
  }
}

Streams OutputReader::childs_ends() const {
  return {childs_ends_[0].get(), childs_ends_[1].get(), childs_ends_[2].get()};
}

void OutputReader::capture(const std::filesystem::path& out, const std::filesystem::path& err) {
  streams_[0].copy_path = out;
  streams_[1].copy_path = err;
  for (Stream& stream : streams_) {
    stream.copy = Fd(open(stream.copy_path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (!stream.copy) throw_errno("FileUnwritable", "cannot open the file", stream.copy_path);
  }
}

void OutputReader::read_some() {
  for (size_t i = 0; i < streams_.size(); ++i) read_from(i);
}

void OutputReader::read_rest() {
  for (size_t i = 0; i < streams_.size(); ++i) {
    // A process that could not be stopped may still be writing.
    size_t reads_left = 2UL * pipe_bytes / read_bytes;
    while (reads_left > 0 && read_from(i)) --reads_left;
    if (!streams_[i].unfinished.empty()) finish_line(i);
  }
}

bool OutputReader::read_from(size_t index) {
  Stream& stream = streams_[index];
  if (watched_[index].fd < 0) return false;
  std::array<char, read_bytes> buffer;
  const ssize_t count = read(stream.fd.get(), buffer.data(), buffer.size());
  if (count == 0 || (count < 0 && errno != EAGAIN)) watched_[index].fd = -1;
  if (count <= 0) return false;

  std::string_view bytes(buffer.data(), count);
  if (stream.copy) write_all(stream.copy.get(), bytes, stream.copy_path);
  for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
    stream.unfinished += bytes.substr(0, end);
    finish_line(index);
  }
  stream.unfinished += bytes;
  if (stream.unfinished.size() > longest_line) finish_line(index);
  // A prompt has no line end, and is short.
  constexpr size_t longest_prompt = 4096;
  if (!bytes.empty() && stream.unfinished.size() <= longest_prompt) on_line({stream.unfinished, index == 1, false});
  return true;
}

void OutputReader::finish_line(size_t index) {
  constexpr size_t kept_lines = 12;
  constexpr size_t kept_bytes = 500;
  Stream& stream = streams_[index];
  std::string_view line = stream.unfinished;
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (!on_line({line, index == 1, true}) && !line.empty()) {
    stream.last_lines.emplace_back(line.substr(0, kept_bytes)) += line.size() > kept_bytes ? "..." : "";
    if (stream.last_lines.size() > kept_lines) stream.last_lines.pop_front();
  }
  stream.unfinished.clear();
}

std::vector<std::string> OutputReader::last_lines() const {
  const std::deque<std::string>& lines = streams_[wrote_to_stderr() ? 1 : 0].last_lines;
  return {lines.begin(), lines.end()};
}

}  // namespace tinyprof::runner
