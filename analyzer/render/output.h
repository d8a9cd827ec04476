// Where a report or an export is written: standard output, or a file that appears only once it is whole.
#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "shared/base/fd.h"

namespace tinyprof::analyzer {

enum class Format : uint8_t { text, jsonl };
enum class Style : uint8_t { plain, heading, good, warning, faint };

class Output {
 public:
  // The path `-` is standard output. Throws Error.
  explicit Output(const std::filesystem::path& path = "-");
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  // Without finish(), a file that was there before is left as it was.
  ~Output();

  void write(std::string_view bytes) { buffer().append(bytes); }
  template <class... Args>
  void print(fmt::format_string<Args...> format, Args&&... args) {
    vprint(format, fmt::make_format_args(args...));
  }
  // One whole line in a style.
  template <class... Args>
  void line(Style style, fmt::format_string<Args...> format, Args&&... args) {
    print("{}\n", styled(style, fmt::format(format, std::forward<Args>(args)...)));
  }

  // `write` is called by finish(), for what must come last.
  void at_end(std::function<void(Output&)> write) { at_end_.push_back(std::move(write)); }
  // For appending to. What it held may be written out first.
  std::string& buffer();
  // Throws Error if not everything could be written.
  void finish();

  // What is written to until finish(): a name beside the path, or the path itself if that is no ordinary file.
  [[nodiscard]] const std::filesystem::path& target() const { return target_; }
  void set_format(Format format) { format_ = format; }
  [[nodiscard]] bool is_text() const { return format_ == Format::text; }
  [[nodiscard]] bool is_terminal() const;
  // In colour on a terminal unless NO_COLOR is set, and otherwise unchanged.
  [[nodiscard]] std::string styled(Style style, std::string_view text) const;

 private:
  // Out of line, because fmt::format_to compiles the formatters of all types into each file that calls it.
  void vprint(fmt::string_view format, fmt::format_args args);
  void flush();

  std::filesystem::path path_;
  std::filesystem::path target_;
  Format format_ = Format::text;
  bool unfinished_ = false;
  Fd file_;
  std::string buffer_;
  std::vector<std::function<void(Output&)>> at_end_;
};

}  // namespace tinyprof::analyzer
