// A report describes each row once; `key=value` text and JSONL are two renderings of it.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "analyzer/render/output.h"

namespace tinyprof::analyzer {

using Wide = unsigned __int128;

// One line, which ends when the Row goes:  Row(out, "site").number("calls", 3).text("function", name);
class Row {
 public:
  // JSONL has `kind`; text opens with `label`, or with `kind` if none is given.
  Row(Output& out, std::string_view kind, std::string_view label = {});
  Row(const Row&) = delete;
  Row& operator=(const Row&) = delete;
  ~Row() { line_ += is_text_ ? "\n" : "}\n"; }

  [[nodiscard]] bool is_text() const { return is_text_; }

  Row& number(std::string_view key, Wide value);
  Row& signed_number(std::string_view key, int64_t value);
  // For a value that may be of either kind.
  Row& integer(std::string_view key, __int128 value);
  Row& real(std::string_view key, double value);
  Row& flag(std::string_view key, bool value) { return field(key, value ? "true" : "false"); }
  // Hexadecimal in text.
  Row& address(std::string_view key, uint64_t value);
  // One of our own tags: unquoted in text.
  Row& word(std::string_view key, std::string_view value) { return is_text_ ? field(key, value) : text(key, value); }
  // Anything from outside: quoted and escaped in both.
  Row& text(std::string_view key, std::string_view value) { return field(key, "").quote(value); }
  Row& texts(std::string_view key, std::span<const std::string> values);
  Row& list(std::string_view key, std::span<const uint64_t> values);
  // A nested object of numbers.
  Row& numbers(std::string_view key, std::span<const std::pair<std::string_view, uint64_t>> values);
  // null in JSONL, and `in_text` in text.
  Row& null(std::string_view key, std::string_view in_text = "none") { return field(key, is_text_ ? in_text : "null"); }
  Row& number_or_null(std::string_view key, std::optional<uint64_t> value, std::string_view in_text = "none") {
    return value ? number(key, *value) : null(key, in_text);
  }
  // In text, the fields that follow go on a new line with this label.
  Row& text_line(std::string_view label);

 private:
  Row& field(std::string_view key, std::string_view value);
  Row& quote(std::string_view value);

  std::string& line_;
  bool is_text_;
};

}  // namespace tinyprof::analyzer
