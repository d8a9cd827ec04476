#include "shared/symbols/go_functions.h"

#include <cstring>

namespace tinyprof::symbols {
namespace {

// The layouts are those of `pcHeader` and `_func` in Go's package runtime.
// The header begins with a magic number, the least size of an instruction and that of a pointer.
constexpr uint64_t go_1_18_head = 0x08'01'0000'fffffff0;
constexpr uint64_t go_1_20_head = 0x08'01'0000'fffffff1;
namespace pc_header {
constexpr uint64_t function_count = 8;
constexpr uint64_t text_start = 24;
constexpr uint64_t names = 32;
constexpr uint64_t units = 40;
constexpr uint64_t files = 48;
constexpr uint64_t values = 56;
constexpr uint64_t functions = 64;
}  // namespace pc_header
namespace go_func {
constexpr uint64_t name = 4;
constexpr uint64_t file_values = 20;
constexpr uint64_t line_values = 24;
constexpr uint64_t unit = 32;
}  // namespace go_func

// From Go 1.26 it is only in the runtime's `moduledata`. 0 where the linker has left it to a relocation.
uint64_t text_start_of_module(const ElfFile& elf) {
  constexpr uint64_t text_field = 176;
  uint64_t start = 0;
  const Section* module = elf.find(".go.module");
  if (module != nullptr && module->size >= text_field + sizeof start)
    std::memcpy(&start, &elf.read(*module).bytes()[text_field], sizeof start);
  return start;
}

}  // namespace

// Outside the table, numbers are 0 and texts are empty.
template <class Number>
Number GoFunctions::number_at(uint64_t offset) const {
  const std::span<char> bytes = table_;
  Number number = 0;
  if (offset < bytes.size() && bytes.size() - offset >= sizeof number)
    std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

std::string GoFunctions::text_at(uint64_t offset) const {
  constexpr size_t max_bytes = 4096;
  const std::span<char> bytes = table_;
  if (offset >= bytes.size()) return {};
  return {&bytes[offset], strnlen(&bytes[offset], std::min(max_bytes, bytes.size() - offset))};
}

uint32_t GoFunctions::take_varint(uint64_t& offset) const {
  uint32_t value = 0;
  for (unsigned shift = 0;; shift += 7) {
    const auto byte = number_at<uint8_t>(offset++);
    value |= (byte & 0x7fU) << (shift & 31);
    if ((byte & 0x80) == 0) return value;
  }
}

// A table is pairs of a zigzag change to the value, which starts at -1, and the bytes of code for which it holds.
std::optional<uint32_t> GoFunctions::value_at(uint32_t table, uint64_t distance) const {
  if (table == 0) return std::nullopt;
  uint64_t offset = number_at<uint64_t>(pc_header::values) + table;
  uint32_t value = ~0U;
  for (uint64_t covered = 0; covered <= distance; covered += take_varint(offset)) {
    const uint32_t change = take_varint(offset);
    if (change == 0) return std::nullopt;
    value += (change >> 1) ^ -(change & 1);
  }
  return value;
}

std::optional<GoFunctions> GoFunctions::of(const ElfFile& elf) {
  const Section* section = elf.find(".gopclntab");
  if (section == nullptr) section = elf.find(".data.rel.ro.gopclntab");
  // The system's linker merges that one into its own.
  if (section == nullptr && elf.find(".go.buildinfo") != nullptr) section = elf.find(".data.rel.ro");
  if (section == nullptr) return std::nullopt;
  GoFunctions functions(elf.read(*section));
  for (; !functions.table_.empty();
       functions.table_ = functions.table_.subspan(std::min<size_t>(8, functions.table_.size()))) {
    const auto head = functions.number_at<uint64_t>(0);
    if (head != go_1_18_head && head != go_1_20_head) continue;
    functions.text_start_ = functions.number_at<uint64_t>(pc_header::text_start);
    if (functions.text_start_ == 0) functions.text_start_ = text_start_of_module(elf);
    if (functions.text_start_ != 0) return functions;
  }
  return std::nullopt;
}

std::optional<ledger::SourceFrame> GoFunctions::frame_at(uint64_t address) const {
  // Pairs of a function's start and the offset of its record, in order. One more start ends the last function.
  const auto index = number_at<uint64_t>(pc_header::functions);
  const auto start_of = [&](uint64_t function) { return number_at<uint32_t>(index + 8 * function); };
  const uint64_t wanted = address - text_start_;
  uint64_t low = 0;
  auto high = number_at<uint64_t>(pc_header::function_count);
  if (wanted < start_of(low) || wanted >= start_of(high)) return std::nullopt;
  while (high - low > 1) {
    const uint64_t middle = low + (high - low) / 2;
    (start_of(middle) <= wanted ? low : high) = middle;
  }
  const uint64_t record = index + number_at<uint32_t>(index + 8 * low + 4);
  const auto field = [&](uint64_t offset) { return number_at<uint32_t>(record + offset); };

  ledger::SourceFrame frame;
  frame.function = text_at(number_at<uint64_t>(pc_header::names) + field(go_func::name));
  if (frame.function.empty()) return std::nullopt;
  const std::optional<uint32_t> file = value_at(field(go_func::file_values), wanted - start_of(low));
  const std::optional<uint32_t> line = value_at(field(go_func::line_values), wanted - start_of(low));
  if (!file || !line) return frame;
  const uint64_t file_entry = number_at<uint64_t>(pc_header::units) + 4 * (uint64_t{field(go_func::unit)} + *file);
  frame.file = text_at(number_at<uint64_t>(pc_header::files) + number_at<uint32_t>(file_entry));
  frame.line = *line;
  return frame;
}

}  // namespace tinyprof::symbols
