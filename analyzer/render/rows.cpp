#include "analyzer/render/rows.h"

#include <cmath>

#include "shared/base/text.h"

namespace tinyprof::analyzer {

Row::Row(Output& out, std::string_view kind, std::string_view label) : line_(out.buffer()), is_text_(out.is_text()) {
  is_text_ ? line_.append(label.empty() ? kind : label) : line_.append(R"({"kind":")").append(kind).append("\"");
}

Row& Row::field(std::string_view key, std::string_view value) {
  line_.append(is_text_ ? " " : ",\"").append(key).append(is_text_ ? "=" : "\":").append(value);
  return *this;
}

Row& Row::quote(std::string_view value) {
  const size_t start = line_.size();
  append_json_string(line_, value);
  if (is_text_) line_.replace(start, std::string::npos, terminal_safe(std::string_view(line_).substr(start)));
  return *this;
}

Row& Row::number(std::string_view key, Wide value) {
  return field(key, value <= UINT64_MAX ? fmt::to_string(static_cast<uint64_t>(value)) : fmt::format("{}", value));
}

Row& Row::signed_number(std::string_view key, int64_t value) { return field(key, fmt::to_string(value)); }

Row& Row::integer(std::string_view key, __int128 value) { return field(key, fmt::to_string(value)); }

Row& Row::real(std::string_view key, double value) {
  return std::isfinite(value) ? field(key, fmt::to_string(value)) : null(key);
}

Row& Row::address(std::string_view key, uint64_t value) {
  return is_text_ ? field(key, fmt::format("{:#x}", value)) : number(key, value);
}

Row& Row::texts(std::string_view key, std::span<const std::string> values) {
  field(key, "[");
  for (const std::string& value : values) {
    if (&value != values.data()) line_ += ',';
    quote(value);
  }
  line_ += ']';
  return *this;
}

Row& Row::list(std::string_view key, std::span<const uint64_t> values) {
  return field(key, fmt::format("[{}]", fmt::join(values, ",")));
}

Row& Row::numbers(std::string_view key, std::span<const std::pair<std::string_view, uint64_t>> values) {
  field(key, "{");
  for (const auto& member : values) {
    if (&member != values.data()) line_ += ',';
    quote(member.first).line_.append(":").append(fmt::to_string(member.second));
  }
  line_ += '}';
  return *this;
}

Row& Row::text_line(std::string_view label) {
  if (is_text_) line_.append("\n").append(label);
  return *this;
}

}  // namespace tinyprof::analyzer
