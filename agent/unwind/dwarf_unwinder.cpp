#include "agent/unwind/dwarf_unwinder.h"

#include <dwarf.h>

#include <algorithm>
#include <iterator>

#include "agent/dwarf/byte_reader.h"

namespace tinyprof::agent {
namespace {

bool constant(uint8_t code, ByteReader& in, uint64_t& value) {
  switch (code) {
    case DW_OP_const1u: value = in.fixed<uint8_t>(); return true;
    case DW_OP_const1s: value = static_cast<uint64_t>(int64_t{in.fixed<int8_t>()}); return true;
    case DW_OP_const2u: value = in.fixed<uint16_t>(); return true;
    case DW_OP_const2s: value = in.fixed<int16_t>(); return true;
    case DW_OP_const4u: value = in.fixed<uint32_t>(); return true;
    case DW_OP_const4s: value = in.fixed<int32_t>(); return true;
    case DW_OP_const8u:
    case DW_OP_const8s: value = in.fixed<uint64_t>(); return true;
    case DW_OP_constu: value = in.unsigned_leb(); return true;
    case DW_OP_consts: value = in.signed_leb(); return true;
    default: value = code - DW_OP_lit0; return code >= DW_OP_lit0 && code <= DW_OP_lit31;
  }
}

bool combine(uint8_t code, uint64_t& left, uint64_t right) {
  switch (code) {
    case DW_OP_plus: left += right; return true;
    case DW_OP_minus: left -= right; return true;
    case DW_OP_mul: left *= right; return true;
    case DW_OP_and: left &= right; return true;
    case DW_OP_or: left |= right; return true;
    case DW_OP_shl: left <<= right & 63; return true;
    case DW_OP_shr: left >>= right & 63; return true;
    case DW_OP_ge: left = static_cast<int64_t>(left) >= static_cast<int64_t>(right) ? 1 : 0; return true;
    default: return false;
  }
}

}  // namespace

// Knows the operations that compilers, linkers and hand-written assembly use in unwind information.
bool DwarfUnwinder::evaluate(int64_t expression, const uint64_t* initial, StackMemory& memory, uint64_t& value) {
  ByteReader in = ByteReader::of_block(expression);
  unsigned count = 0;
  if (initial != nullptr) operands_[count++] = *initial;
  while (in.left() != 0) {
    if (count == std::size(operands_)) return false;
    const auto code = in.fixed<uint8_t>();
    if (code >= DW_OP_breg0 && code < DW_OP_breg0 + register_count) {
      operands_[count++] = registers_[code - DW_OP_breg0] + in.signed_leb();
      continue;
    }
    if (constant(code, in, operands_[count])) {
      ++count;
      continue;
    }
    if (count == 0) return false;
    uint64_t& top = operands_[count - 1];
    switch (code) {
      case DW_OP_deref:
        if (!memory.read(top, top)) return false;
        break;
      case DW_OP_plus_uconst: top += in.unsigned_leb(); break;
      case DW_OP_dup: operands_[count++] = top; break;
      case DW_OP_drop: --count; break;
      default:
        if (count < 2 || !combine(code, operands_[count - 2], top)) return false;
        --count;
    }
  }
  if (count == 0) return false;
  value = operands_[count - 1];
  return true;
}

bool DwarfUnwinder::locate(const RegisterRule& location, uint64_t cfa, StackMemory& memory, uint64_t& value) {
  switch (location.kind) {
    case RegisterRule::at_cfa: return memory.read(cfa + location.value, value);
    case RegisterRule::is_cfa: value = cfa + location.value; return true;
    case RegisterRule::in_register:
      if (location.source >= register_count) return false;
      value = registers_[location.source] + location.value;
      return true;
    case RegisterRule::at_expression: return evaluate(location.value, &cfa, memory, value) && memory.read(value, value);
    case RegisterRule::is_expression: return evaluate(location.value, cfa == 0 ? nullptr : &cfa, memory, value);
    case RegisterRule::undefined: value = 0; return true;
    case RegisterRule::unchanged: return true;
  }
  return false;
}

bool DwarfUnwinder::step(const CfiReader& cfi, StackMemory& memory) {
  const CfiRow& row = cfi.row();
  uint64_t cfa = 0;
  if (row.registers[pc_register].kind == RegisterRule::unchanged || !locate(row.cfa, 0, memory, cfa)) return false;
  std::copy_n(registers_, register_count, caller_);
  caller_[sp_register] = cfa;
  for (unsigned number = 0; number < register_count; ++number) {
    // In an epilogue, a register that is already restored may still be described in terms of one that has changed.
    const bool essential = number == pc_register || number == sp_register;
    if (!locate(row.registers[number], cfa, memory, caller_[number]) && essential) return false;
  }
  std::copy_n(caller_, register_count, registers_);
  interrupted_ = cfi.signal_frame();
  return true;
}

}  // namespace tinyprof::agent
