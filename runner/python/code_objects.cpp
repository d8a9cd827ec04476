#include "runner/python/code_objects.h"

#include <algorithm>
#include <cstring>

#include "shared/base/text.h"
#include "shared/ledger/model/python_frames.h"

namespace tinyprof::runner {
namespace {

constexpr uint64_t addresses_in_file = 1 << 22;
constexpr uint64_t max_files = ledger::python_addresses.size() / addresses_in_file;
constexpr size_t max_name_bytes = 4096;

// Python keeps a byte of a file's name that is not UTF-8 as a lone surrogate.
std::string utf8_of(std::string_view code_points, size_t width) {
  std::string text;
  for (; width != 0 && width <= sizeof(uint32_t) && code_points.size() >= width; code_points.remove_prefix(width)) {
    uint32_t point = 0;
    memcpy(&point, code_points.data(), width);
    const unsigned more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    if (more == 0 || (point >= 0xdc80 && point <= 0xdcff)) {
      text += static_cast<char>(point);
      continue;
    }
    text += static_cast<char>(0xff80U >> more | point >> 6 * more);
    for (unsigned left = more; left-- > 0;) text += static_cast<char>(0x80 | (point >> 6 * left & 63));
  }
  return valid_utf8(utf8_prefix(text, max_name_bytes));
}

}  // namespace

void CodeObjects::add_part(const Record& record, ArrivingCode& arriving) {
  const auto message = record.fixed<protocol::PythonCodeMessage>();
  const std::string_view payload = record.payload(message.payload_bytes);
  if (message.is_first != 0) arriving = {};
  switch (message.part) {
    case protocol::CodePart::function: arriving.function = utf8_of(payload, message.character_bytes); break;
    case protocol::CodePart::file: arriving.file = utf8_of(payload, message.character_bytes); break;
    default: arriving.line_table += payload;
  }
  if (message.is_last == 0) return;
  ++epoch_;
  Code& code = code_[message.code];
  code = {std::move(arriving.function),
          arriving.file.empty() ? "<unknown>" : std::move(arriving.file),
          static_cast<uint32_t>(std::max(0, message.first_line)),
          decode_line_table(arriving.line_table, message.first_line, minor_version_),
          {}};
  code.addresses.resize(code.ranges.size());
  arriving = {};
}

uint64_t CodeObjects::look_up(const protocol::PythonFrame& frame) {
  const auto found = code_.find(frame.code);
  if (found == code_.end()) return 0;
  Code& code = found->second;
  if (frame.offset > INT32_MAX) return address_of_line(code, code.first_line);  // It has not begun.
  const auto range = std::prev(std::ranges::upper_bound(code.ranges, frame.offset, {}, &LineRange::start));
  uint64_t& address = code.addresses[range - code.ranges.begin()];
  if (address == 0) address = address_of_line(code, range->line);
  return address;
}

uint64_t CodeObjects::address_of_line(const Code& code, uint32_t line) {
  auto file = files_.find(code.file);
  if (file == files_.end()) {
    if (files_.size() == max_files) return 0;
    const uint64_t start = ledger::python_addresses.start + files_.size() * addresses_in_file;
    file = files_.emplace(code.file, Span{start, start}).first;
    new_modules_.push_back({code.file, "", start, start + addresses_in_file, start});
  }
  Span& used = file->second;
  if (used.size() == addresses_in_file) return 0;
  const auto [entry, added] = lines_.try_emplace({used.start, code.function, line}, used.end);
  if (added) new_names_.symbols.push_back({used.end++, {{code.function, code.file, line, 0}}});
  return entry->second;
}

void CodeObjects::write_notes() {
  if (new_names_.symbols.empty()) return;
  for (const ledger::ModuleNote& module : std::exchange(new_modules_, {})) events_.note(module);
  for (ledger::Note& note : ledger::to_notes(std::exchange(new_names_, {}))) events_.add_note(std::move(note));
}

}  // namespace tinyprof::runner
