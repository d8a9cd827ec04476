#include "analyzer/render/rows.h"

#include <fmt/format.h>

#include <cmath>

#include "shared/base/text.h"

namespace tinyprof::analyzer {

Row::Row(Output& out, std::string_view kind, std::string_view label) : line_(out.buffer()), is_text_(out.is_text()) {
  if (is_text()) {
    line_ += label.empty() ? kind : label;
  } else {
    line_.append(R"({"kind":")").append(kind) += '"';
  }
}

Row::~Row() { line_ += is_text() ? "\n" : "}\n"; }

std::string& Row::key(std::string_view name) {
  if (is_text()) return line_.append(" ").append(name).append("=");
  return line_.append(",\"").append(name).append("\":");
}

void Row::quote(std::string_view value) {
  if (!is_text()) return append_json_string(line_, value);
  std::string quoted;
  append_json_string(quoted, value);
  line_ += terminal_safe(quoted);
}

Row& Row::number(std::string_view key, Wide value) {
  this->key(key) += value <= UINT64_MAX ? fmt::to_string(static_cast<uint64_t>(value)) : fmt::format("{}", value);
  return *this;
}

Row& Row::signed_number(std::string_view key, int64_t value) {
  this->key(key) += fmt::to_string(value);
  return *this;
}

Row& Row::real(std::string_view key, double value) {
  if (!std::isfinite(value)) return null(key);
  this->key(key) += fmt::to_string(value);
  return *this;
}

Row& Row::flag(std::string_view key, bool value) {
  this->key(key) += value ? "true" : "false";
  return *this;
}

Row& Row::address(std::string_view key, uint64_t value) {
  if (!is_text()) return number(key, value);
  this->key(key) += fmt::format("{:#x}", value);
  return *this;
}

Row& Row::word(std::string_view key, std::string_view value) {
  if (!is_text()) return text(key, value);
  this->key(key) += value;
  return *this;
}

Row& Row::text(std::string_view key, std::string_view value) {
  this->key(key);
  quote(value);
  return *this;
}

Row& Row::texts(std::string_view key, std::span<const std::string> values) {
  this->key(key) += '[';
  for (const std::string& value : values) {
    if (&value != values.data()) line_ += ',';
    quote(value);
  }
  line_ += ']';
  return *this;
}

Row& Row::numbers(std::string_view key, std::span<const std::pair<std::string_view, uint64_t>> values) {
  this->key(key) += '{';
  for (const auto& member : values) {
    if (&member != values.data()) line_ += ',';
    quote(member.first);
    line_.append(":").append(fmt::to_string(member.second));
  }
  line_ += '}';
  return *this;
}

Row& Row::null(std::string_view key, std::string_view in_text) {
  this->key(key) += is_text() ? in_text : "null";
  return *this;
}

Row& Row::number_or_null(std::string_view key, std::optional<uint64_t> value, std::string_view in_text) {
  return value ? number(key, *value) : null(key, in_text);
}

Row& Row::text_line(std::string_view label) {
  if (is_text()) line_.append("\n").append(label);
  return *this;
}

}  // namespace tinyprof::analyzer
