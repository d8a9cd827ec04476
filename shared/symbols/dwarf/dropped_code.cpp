#include "shared/symbols/dwarf/dropped_code.h"

#include <dwarf.h>

#include <cstring>

#include "shared/symbols/dwarf/section_reader.h"

namespace tinyprof::symbols {
namespace {

constexpr uint64_t above_all_code = uint64_t{1} << 62;

// `operand_counts` has an entry for each standard opcode, from 1. The opcodes above them have no operands.
void move_in_program(SectionReader program, std::span<const char> operand_counts) {
  bool starts_sequence = true;
  bool dropped = false;
  while (!program.at_end()) {
    const uint8_t opcode = program.byte();
    if (opcode > operand_counts.size()) continue;
    if (opcode == DW_LNS_fixed_advance_pc) {
      program.take(2);
    } else if (opcode != 0) {
      for (uint8_t left = operand_counts[opcode - 1]; left > 0; --left) program.leb128();
    } else if (const std::span<char> extended = program.take(program.leb128()); !extended.empty()) {
      if (extended[0] == DW_LNE_end_sequence) starts_sequence = true;
      if (extended[0] != DW_LNE_set_address || extended.size() != 1 + sizeof above_all_code) continue;
      if (starts_sequence) dropped = is_tombstone(SectionReader(extended.subspan(1)).fixed(sizeof above_all_code));
      starts_sequence = false;
      if (dropped) std::memcpy(&extended[1], &above_all_code, sizeof above_all_code);
    }
  }
}

}  // namespace

// The header's layout is in section 6.2.4 of DWARF 5.
void move_dropped_sequences(std::span<char> debug_line, uint64_t offset) {
  SectionReader section(debug_line);
  section.take(offset);
  const uint64_t short_length = section.fixed(4);
  const bool is_dwarf64 = short_length == UINT32_MAX;
  SectionReader table(section.take(is_dwarf64 ? section.fixed(8) : short_length));
  const uint64_t version = table.fixed(2);
  if (version >= 5) table.take(2);  // address_size and segment_selector_size
  SectionReader header(table.take(table.fixed(is_dwarf64 ? 8 : 4)));
  header.take(version >= 4 ? 5 : 4);  // From minimum_instruction_length to line_range.
  if (const uint8_t opcode_base = header.byte(); opcode_base > 0) move_in_program(table, header.take(opcode_base - 1));
}

}  // namespace tinyprof::symbols
