#include "shared/symbols/perf_map.h"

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

}  // namespace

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
