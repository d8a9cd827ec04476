#include "agent/dwarf/cfi.h"

#include <dwarf.h>

#include <iterator>

namespace tinyprof::agent {
namespace {

// The address of the FDE of the last function that starts at or before `address`, or 0.
uint64_t search(uint64_t table, Span bounds, uint64_t address) {
  struct Header {
    uint8_t version, frames_encoding, count_encoding, table_encoding;
  };
  ByteReader reader(table, bounds);
  const auto header = reader.fixed<Header>();
  if (header.version != 1 || header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4)) return 0;
  reader.pointer(header.frames_encoding);
  uint64_t count = reader.pointer(header.count_encoding);
  struct [[gnu::packed]] Entry {
    int32_t function;
    int32_t fde;
  };
  const auto* entry = reinterpret_cast<const Entry*>(reader.at());
  const auto wanted = static_cast<int64_t>(address - table);
  if (count == 0 || count > reader.left() / sizeof(Entry) || entry->function > wanted) return 0;
  while (count > 1) {
    const uint64_t half = count / 2;
    if (entry[half].function <= wanted) entry += half;
    count -= half;
  }
  return table + entry->fde;
}

// Skips an expression and gives its address.
int64_t expression(ByteReader& reader) {
  const auto address = static_cast<int64_t>(reader.at());
  reader.block();
  return address;
}

// Whether the expression is `bp + offset`, read through if `dereferenced`.
bool is_bp_expression(int64_t address, bool dereferenced, int64_t& offset) {
  ByteReader reader = ByteReader::of_block(address);
  if (reader.fixed<uint8_t>() != DW_OP_breg0 + bp_register) return false;
  offset = reader.signed_leb();
  return (!dereferenced || reader.fixed<uint8_t>() == DW_OP_deref) && reader.left() == 0 && !reader.failed();
}

// The content of the CIE or FDE at this address, which follows its length.
ByteReader entry_at(uint64_t address, Span bounds) {
  ByteReader reader(address, bounds);
  return reader.take(reader.fixed<uint32_t>());
}

// Arithmetic on numbers from the file wraps around.
int64_t times(uint64_t number, int64_t factor) { return static_cast<int64_t>(number * factor); }

bool fits(int64_t offset, int64_t limit) { return offset > 0 && offset <= limit && offset % 8 == 0; }

}  // namespace

bool CfiReader::find(uint64_t table, Span bounds, uint64_t address) {
  const uint64_t fde = table == 0 ? 0 : search(table, bounds, address);
  return fde != 0 && find_in(fde, bounds, address);
}

Span CfiReader::function_of(uint64_t entry, Span bounds) {
  ByteReader reader = entry_at(entry, bounds);
  return read_fde_head(reader, bounds) ? Span{location_, function_end_} : Span{};
}

bool CfiReader::read_fde_head(ByteReader& reader, Span bounds) {
  const uint64_t cie_pointer = reader.at();
  const auto distance = reader.fixed<uint32_t>();
  if (distance == 0 || !read_cie(entry_at(cie_pointer - distance, bounds))) return false;
  location_ = reader.pointer(pointer_encoding_);
  function_end_ = location_ + reader.pointer(pointer_encoding_ & 0x0f);
  return true;
}

bool CfiReader::find_in(uint64_t fde, Span bounds, uint64_t address) {
  ByteReader reader = entry_at(fde, bounds);
  if (!read_fde_head(reader, bounds) || address >= function_end_) return false;
  if (has_augmentation_data_) reader.block();
  initial_ = row_;
  return run(reader, address) && row_.cfa.kind != RegisterRule::unchanged;
}

bool CfiReader::read_cie(ByteReader reader) {
  if (reader.fixed<uint32_t>() != 0) return false;
  const auto version = reader.fixed<uint8_t>();
  ByteReader augmentation = reader;
  while (reader.fixed<uint8_t>() != 0) {
  }
  // Version 4 adds the sizes of an address and of a segment selector.
  if (version >= 4 && (reader.fixed<uint8_t>() != sizeof(void*) || reader.fixed<uint8_t>() != 0)) return false;
  code_factor_ = reader.unsigned_leb();
  data_factor_ = reader.signed_leb();
  if (reader.unsigned_leb() != pc_register) return false;

  pointer_encoding_ = DW_EH_PE_absptr;
  signal_frame_ = false;
  auto letter = augmentation.fixed<char>();
  has_augmentation_data_ = letter == 'z';
  if (has_augmentation_data_) {
    for (ByteReader data = reader.block(); letter != 0; letter = augmentation.fixed<char>()) {
      if (letter == 'R') pointer_encoding_ = data.fixed<uint8_t>();
      if (letter == 'P') data.pointer(data.fixed<uint8_t>());
      if (letter == 'L') data.take(1);
      if (letter == 'S') signal_frame_ = true;
    }
  } else if (letter != 0) {
    return false;
  }
  row_ = initial_ = {};
  remembered_count_ = 0;
  location_ = 0;
  return run(reader, ~0ULL);
}

void CfiReader::set(uint64_t number, RegisterRule location) {
  if (number < register_count) row_.registers[number] = location;
}

void CfiReader::restore(uint64_t number) {
  if (number < register_count) row_.registers[number] = initial_.registers[number];
}

bool CfiReader::run(ByteReader in, uint64_t address) {
  const auto plain = [&] { return static_cast<int64_t>(in.unsigned_leb()); };
  const auto scaled = [&] { return times(in.unsigned_leb(), data_factor_); };
  const auto signed_scaled = [&] { return times(in.signed_leb(), data_factor_); };
  const auto small = [&] { return static_cast<uint8_t>(in.unsigned_leb()); };
  while (in.left() != 0 && location_ <= address) {
    const auto code = in.fixed<uint8_t>();
    const uint8_t operand = code & 0x3f;
    uint64_t number = 0;
    switch (code > 0x3f ? code & 0xc0 : code) {
      case DW_CFA_nop: break;
      case DW_CFA_advance_loc: location_ += operand * code_factor_; break;
      case DW_CFA_advance_loc1: location_ += in.fixed<uint8_t>() * code_factor_; break;
      case DW_CFA_advance_loc2: location_ += in.fixed<uint16_t>() * code_factor_; break;
      case DW_CFA_advance_loc4: location_ += in.fixed<uint32_t>() * code_factor_; break;
      case DW_CFA_set_loc: location_ = in.pointer(pointer_encoding_); break;
      case DW_CFA_GNU_args_size: plain(); break;

      case DW_CFA_def_cfa: row_.cfa = {RegisterRule::in_register, small(), plain()}; break;
      case DW_CFA_def_cfa_sf: row_.cfa = {RegisterRule::in_register, small(), signed_scaled()}; break;
      case DW_CFA_def_cfa_register:
        if (row_.cfa.kind != RegisterRule::in_register) return false;
        row_.cfa.source = small();
        break;
      case DW_CFA_def_cfa_offset:
      case DW_CFA_def_cfa_offset_sf:
        if (row_.cfa.kind != RegisterRule::in_register) return false;
        row_.cfa.value = code == DW_CFA_def_cfa_offset ? plain() : signed_scaled();
        break;
      case DW_CFA_def_cfa_expression: row_.cfa = {RegisterRule::is_expression, 0, expression(in)}; break;

      case DW_CFA_remember_state:
        if (remembered_count_ == std::size(remembered_)) return false;
        remembered_[remembered_count_++] = row_;
        break;
      case DW_CFA_restore_state:
        if (remembered_count_ == 0) return false;
        row_ = remembered_[--remembered_count_];
        break;
      case DW_CFA_offset: set(operand, {RegisterRule::at_cfa, 0, scaled()}); break;
      case DW_CFA_restore: restore(operand); break;

      default:  // The rest begin with a register's number.
        number = in.unsigned_leb();
        switch (code) {
          case DW_CFA_restore_extended: restore(number); break;
          case DW_CFA_undefined: set(number, {RegisterRule::undefined, 0, 0}); break;
          case DW_CFA_same_value: set(number, {}); break;
          case DW_CFA_register: set(number, {RegisterRule::in_register, small(), 0}); break;
          case DW_CFA_offset_extended: set(number, {RegisterRule::at_cfa, 0, scaled()}); break;
          case DW_CFA_offset_extended_sf: set(number, {RegisterRule::at_cfa, 0, signed_scaled()}); break;
          case DW_CFA_val_offset: set(number, {RegisterRule::is_cfa, 0, scaled()}); break;
          case DW_CFA_val_offset_sf: set(number, {RegisterRule::is_cfa, 0, signed_scaled()}); break;
          case DW_CFA_expression: set(number, {RegisterRule::at_expression, 0, expression(in)}); break;
          case DW_CFA_val_expression: set(number, {RegisterRule::is_expression, 0, expression(in)}); break;
          default: return false;
        }
    }
  }
  return !in.failed();
}

UnwindRule CfiReader::reduced() const {
  constexpr UnwindRule irregular(UnwindRule::irregular);
  const RegisterRule& cfa = row_.cfa;
  const RegisterRule& pc = row_.registers[pc_register];
  const RegisterRule& bp = row_.registers[bp_register];
  if (pc.kind == RegisterRule::undefined) return UnwindRule(UnwindRule::outermost);
  if (signal_frame_ || pc.kind != RegisterRule::at_cfa || pc.value != -8) return irregular;
  if (row_.registers[sp_register].kind != RegisterRule::unchanged) return irregular;

  if (cfa.kind == RegisterRule::is_expression) {
    int64_t cfa_offset = 0;
    int64_t bp_offset = 0;
    const bool realigned =
        is_bp_expression(cfa.value, true, cfa_offset) && fits(times(cfa_offset, -1), UnwindRule::max_offset) &&
        bp.kind == RegisterRule::at_expression && is_bp_expression(bp.value, false, bp_offset) && bp_offset == 0;
    return realigned ? UnwindRule(UnwindRule::realigned, -cfa_offset, 0) : irregular;
  }
  if ((cfa.source != sp_register && cfa.source != bp_register) || !fits(cfa.value, UnwindRule::max_offset)) {
    return irregular;
  }
  const bool saved = bp.kind == RegisterRule::at_cfa && fits(times(bp.value, -1), UnwindRule::max_saved_bp_offset);
  if (!saved && bp.kind != RegisterRule::unchanged) return irregular;
  return {cfa.source == sp_register ? UnwindRule::from_sp : UnwindRule::from_bp, cfa.value, saved ? -bp.value : 0};
}

}  // namespace tinyprof::agent
