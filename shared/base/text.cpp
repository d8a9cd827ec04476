#include "shared/base/text.h"

#include <fmt/core.h>

#include <cstdint>

namespace tinyprof {
namespace {

constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

struct Character {
  std::string_view bytes;
  char32_t code = 0;
  bool valid = false;  // If not, `bytes` is one byte.
};

// Removes the first character of a text that is not empty.
Character take_character(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const size_t length = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  bool valid = lead < 0x80 || (lead >= 0xC2 && lead <= 0xF4 && length <= text.size());
  char32_t code = length == 1 ? lead : lead & (0x7FU >> length);
  for (size_t i = 1; valid && i < length; ++i) {
    valid = (text[i] & 0xC0) == 0x80;
    code = code << 6 | (text[i] & 0x3F);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  valid = valid && !overlong && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  const Character character{text.substr(0, valid ? length : 1), code, valid};
  text.remove_prefix(character.bytes.size());
  return character;
}

bool is_shown_as_it_is(const Character& character) {
  const char32_t code = character.code;
  const bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
  const bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return character.valid && !control && !breaks_or_reorders;
}

// The escape that JSON and bash share, or an empty one.
std::string_view short_escape(const Character& character) {
  if (character.bytes == "\n") return "\\n";
  if (character.bytes == "\t") return "\\t";
  if (character.bytes == "\r") return "\\r";
  return {};
}

std::string replace_each(std::string_view text, char from, std::string_view to) {
  std::string out;
  for (const char& c : text) out += c == from ? to : std::string_view(&c, 1);
  return out;
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const Character character = take_character(text);
    out += character.valid ? character.bytes : replacement_character;
  }
  return out;
}

void append_json_string(std::string& out, std::string_view text) {
  const auto is_plain = [](uint8_t c) { return c >= 0x20 && c < 0x7F && c != '"' && c != '\\'; };
  out += '"';
  while (true) {
    const size_t plain = std::ranges::find_if_not(text, is_plain) - text.begin();
    out.append(text.data(), plain);
    text.remove_prefix(plain);
    if (text.empty()) break;
    const Character character = take_character(text);
    if (!character.valid) {
      out += replacement_character;
    } else if (character.code == '"' || character.code == '\\') {
      out.append("\\").append(character.bytes);
    } else if (is_shown_as_it_is(character)) {
      out += character.bytes;
    } else if (const std::string_view escape = short_escape(character); !escape.empty()) {
      out += escape;
    } else {
      out += fmt::format("\\u{:04x}", static_cast<uint32_t>(character.code));
    }
  }
  out += '"';
}

std::string terminal_safe(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const Character character = take_character(text);
    if (is_shown_as_it_is(character)) {
      out += character.bytes;
    } else if (const std::string_view escape = short_escape(character); !escape.empty()) {
      out += escape;
    } else {
      for (const char byte : character.bytes) out += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    }
  }
  return out;
}

std::string shell_quote(std::string_view argument) {
  constexpr std::string_view bare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
  if (!argument.empty() && argument.find_first_not_of(bare) == std::string_view::npos) return std::string(argument);
  if (terminal_safe(argument) == argument) return "'" + replace_each(argument, '\'', "'\\''") + "'";
  return "$'" + terminal_safe(replace_each(replace_each(argument, '\\', "\\\\"), '\'', "\\'")) + "'";
}

std::string shell_command(std::span<const std::string> arguments) {
  std::string command;
  for (const std::string& argument : arguments) command += (command.empty() ? "" : " ") + shell_quote(argument);
  return command;
}

std::string program_name(std::string_view first_argument) {
  const bool is_title = first_argument.find(' ') < first_argument.find('/');
  return std::string(is_title ? first_argument : without_folder(first_argument));
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

std::string_view utf8_prefix(std::string_view text, size_t max_bytes) {
  while (max_bytes > 0 && max_bytes < text.size() && (text[max_bytes] & 0xc0) == 0x80) --max_bytes;
  return text.substr(0, max_bytes);
}

}  // namespace tinyprof
