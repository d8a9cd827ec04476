// Cuts text into lines that hold one JSON object each, as editors and other tools leave them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "shared/ledger/io/input.h"

namespace tinyprof::ledger::jsonl {

class Lines {
 public:
  // This many bytes after each line may be read.
  static constexpr size_t padding = 64;

  explicit Lines(Input& input) : input_(input) {}

  // The next line that is not blank, trimmed, and valid until the next call. Empty at the end.
  // A `{` alone on its line, as `jq .` prints it, takes the lines of its whole object.
  std::string_view next();

  // Where the last line began.
  [[nodiscard]] uint64_t number() const { return number_; }
  // Whether the input ended inside an object, which `next` then did not give.
  [[nodiscard]] bool cut_short() const { return cut_short_; }

 private:
  // The offset from `begin_` of the first line end at or after `from`; the size of the rest if there is none.
  size_t find_line_end(size_t from);
  size_t find_end_of_indented_object(size_t from);
  bool refill();
  [[noreturn]] void too_long(std::string_view what) const;
  [[nodiscard]] std::string_view rest() const { return {buffer_.data() + begin_, end_ - begin_}; }

  Input& input_;
  std::string buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  uint64_t number_ = 0;
  uint64_t lines_passed_ = 0;
  bool ended_ = false;
  bool cut_short_ = false;
};

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

}  // namespace tinyprof::ledger::jsonl
