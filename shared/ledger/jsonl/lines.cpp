#include "shared/ledger/jsonl/lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/ledger/model/limits.h"

namespace tinyprof::ledger::jsonl {
namespace {

constexpr size_t piece_bytes = size_t{128} << 10;

// How many more braces the text opens than it closes, outside its strings.
int64_t braces_left_open(std::string_view text) {
  int64_t open = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      in_string = !in_string;
    } else if (!in_string) {
      open += static_cast<int>(text[i] == '{') - static_cast<int>(text[i] == '}');
    }
  }
  return open;
}

std::string_view content_of(std::string_view line) {
  if (line.starts_with('{') && line.ends_with('}')) return line;
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  return trim(line);
}

}  // namespace

std::string_view Lines::next() {
  for (size_t blank_bytes = 0; blank_bytes <= max_line_bytes;) {
    if (rest().empty() && !refill()) return {};
    number_ = ++lines_passed_;
    size_t size = find_line_end(0);
    if (content_of(rest().substr(0, size)) == "{") size = find_end_of_indented_object(size);
    const std::string_view line = content_of(rest().substr(0, size));
    const bool has_line_end = size < rest().size();
    begin_ += has_line_end ? size + 1 : size;
    if (!has_line_end && line.starts_with('{') && braces_left_open(line) > 0) {
      cut_short_ = true;
      return {};
    }
    if (!line.empty()) return line;
    blank_bytes += size + 1;
  }
  too_long("run of blank lines");
}

size_t Lines::find_line_end(size_t from) {
  while (true) {
    const size_t found = rest().find('\n', from);
    from = std::min(found, rest().size());
    if (from > max_line_bytes) too_long("line");
    if (found != std::string_view::npos || !refill()) return from;
  }
}

size_t Lines::find_end_of_indented_object(size_t from) {
  for (int64_t open = 1; open > 0 && from < rest().size(); ++lines_passed_) {
    const size_t line_end = find_line_end(from + 1);
    open += braces_left_open(rest().substr(from, line_end - from));
    from = line_end;
  }
  return from;
}

bool Lines::refill() {
  if (ended_) return false;
  if (begin_ != 0) std::memmove(buffer_.data(), rest().data(), rest().size());
  end_ -= std::exchange(begin_, 0);
  buffer_.resize(std::max(buffer_.size(), end_ + piece_bytes + padding));
  const size_t count = input_.read(buffer_.data() + end_, piece_bytes);
  end_ += count;
  ended_ = count < piece_bytes;
  return count != 0;
}

void Lines::too_long(std::string_view what) const {
  throw Error("LineTooLong", fmt::format("this {} is longer than the limit of {} MiB", what, max_line_bytes >> 20),
              fmt::format("{}:{}", input_.name(), number_));
}

}  // namespace tinyprof::ledger::jsonl
