#include "shared/symbols/perf_map.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "shared/base/text.h"

namespace tinyprof::symbols {
namespace {

constexpr size_t max_line_bytes = 4096;  // A longer name is cut.

// Removes a number and the space after it. Java writes a 0x, and V8 does not.
std::optional<uint64_t> take_hex(std::string_view& text) {
  if (text.starts_with("0x")) text.remove_prefix(2);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, 16);
  if (error != std::errc() || end == text.end() || (*end != ' ' && *end != '\t')) return std::nullopt;
  text = trim({end, text.end()});
  return value;
}

// Removes ":NUMBER" from the end.
std::optional<uint32_t> take_last_number(std::string_view& text) {
  const size_t colon = text.rfind(':');
  uint32_t number = 0;
  if (colon == std::string_view::npos) return std::nullopt;
  const auto [end, error] = std::from_chars(text.begin() + colon + 1, text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  text = text.substr(0, colon);
  return number;
}

// "*name /a/b.js:2:24". Either the name or the path may have spaces, and the name may be empty.
ledger::SourceFrame v8_frame(std::string_view text) {
  // The interpreter, Sparkplug, Maglev and TurboFan. A quote marks code that is specialised to one closure.
  if (!text.empty() && std::string_view("~^+*").find(text.front()) != std::string_view::npos)
    text.remove_prefix(text.substr(1).starts_with('\'') ? 2 : 1);
  ledger::SourceFrame frame;
  std::string_view place = text;
  const std::optional<uint32_t> last = take_last_number(place);
  const std::optional<uint32_t> before_last = take_last_number(place);
  size_t space = std::min({place.find(" /"), place.find(" file://"), place.find(" node:")});
  if (space == std::string_view::npos) space = place.rfind(' ');
  if (last && space != std::string_view::npos) {
    text = place.substr(0, space);
    place.remove_prefix(space + 1);
    frame.file = place.starts_with("file://") ? place.substr(std::size("file://") - 1) : place;
    frame.line = before_last.value_or(*last);
    frame.column = before_last ? *last : 0;
  }
  frame.function = text.empty() ? "(anonymous)" : text;
  return frame;
}

// "java.lang.String a.B.method(int, long)", as against a stub such as "StubRoutines (1)" or a C++ function.
bool is_java_method(std::string_view name) {
  const size_t space = name.find(' ');
  const size_t parameters = name.find('(');
  if (!name.ends_with(')') || parameters == std::string_view::npos || space > parameters) return false;
  const std::string_view method = name.substr(space + 1, parameters - space - 1);
  return name.find(':') > space && method.find('.') != std::string_view::npos &&
         method.find_first_of(" :") == std::string_view::npos;
}

}  // namespace

ledger::SourceFrame frame_of_perf_name(std::string_view name) {
  for (const std::string_view kind : {"JS:", "Eval:", "Script:", "Function:", "LazyCompile:", "InterpretedFunction:"}) {
    if (name.starts_with(kind)) return v8_frame(name.substr(kind.size()));
  }
  if (constexpr std::string_view python = "py::"; name.starts_with(python)) {
    if (const size_t colon = name.find(':', python.size()); colon != std::string_view::npos)
      return {std::string(name.substr(python.size(), colon - python.size())), std::string(name.substr(colon + 1)), 0,
              0};
  }
  return {std::string(is_java_method(name) ? name.substr(name.find(' ') + 1) : name), "", 0, 0};
}

void PerfMap::append(std::string_view bytes) {
  while (true) {
    const size_t end = bytes.find('\n');
    open_line_ += bytes.substr(0, std::min(end, max_line_bytes - open_line_.size()));
    if (end == std::string_view::npos) return;
    add_line(trim(open_line_));
    open_line_.clear();
    bytes.remove_prefix(end + 1);
  }
}

const std::string* PerfMap::name_at(uint64_t address) const {
  auto code = code_.upper_bound(address);
  return code != code_.begin() && address < (--code)->second.end ? &code->second.name : nullptr;
}

void PerfMap::add_line(std::string_view line) {
  const std::optional<uint64_t> start = take_hex(line);
  const std::optional<uint64_t> size = take_hex(line);
  if (!start || !size || *start + *size <= *start) return;
  const uint64_t end = *start + *size;
  added_.push_back({*start, end});
  split_at(*start);
  split_at(end);
  code_.erase(code_.lower_bound(*start), code_.lower_bound(end));
  code_.emplace(*start, Code{end, std::string(line)});
}

void PerfMap::split_at(uint64_t address) {
  auto code = code_.lower_bound(address);
  if (code == code_.begin() || (--code)->second.end <= address) return;
  code_.emplace(address, code->second);
  code->second.end = address;
}

}  // namespace tinyprof::symbols
