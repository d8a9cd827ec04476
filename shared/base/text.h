// Keeps users' text (symbols, paths, arguments, labels) as text in JSON, in a terminal and in a shell.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

namespace tinyprof {

// Each byte that is not part of a UTF-8 character becomes U+FFFD.
std::string valid_utf8(std::string_view text);

// Appends a JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
void append_json_string(std::string& out, std::string_view text);

// One line that a terminal shows and does not obey: control characters, marks that reorder text, and bytes that are
// not UTF-8 become \n, \t, \r or \xNN.
std::string terminal_safe(std::string_view text);

// What to type in bash to get these arguments back. The result is safe for a terminal.
std::string shell_quote(std::string_view argument);
std::string shell_command(std::span<const std::string> arguments);

// What follows the last slash, or all of it.
inline std::string_view without_folder(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// argv[0] without its folder. A process title, such as "nginx: master process /usr/sbin/nginx", stays whole.
std::string program_name(std::string_view first_argument);

// Without the spaces, tabs and line ends around it.
std::string_view trim(std::string_view text);

// The start of the text: at most so many bytes, and whole characters.
std::string_view utf8_prefix(std::string_view text, size_t max_bytes);

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> list) {
  return std::ranges::find(list, word) != list.end();
}

}  // namespace tinyprof
