#include "runner/detours/x86_64/instruction.h"

#include <Zydis/Decoder.h>

namespace tinyprof::runner {
namespace {

Instruction::Flow flow_of(const ZydisDecodedInstruction& decoded) {
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_NOP: return Instruction::padding;
    case ZYDIS_MNEMONIC_ENDBR64: return Instruction::landing_pad;
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT: return Instruction::trap;
    case ZYDIS_MNEMONIC_JMP: return Instruction::jump;
    case ZYDIS_MNEMONIC_CALL: return Instruction::call;
    case ZYDIS_MNEMONIC_RET: return Instruction::returns;
    default: return decoded.raw.imm[0].is_relative != 0 ? Instruction::branch : Instruction::plain;
  }
}

}  // namespace

Instruction decode(const ModuleCode& code, uint64_t address) {
  static const ZydisDecoder decoder = [] {
    ZydisDecoder made;
    ZydisDecoderInit(&made, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&made, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    return made;
  }();
  const std::span<const uint8_t> bytes = code.at(address);
  ZydisDecodedInstruction decoded;
  if (ZydisDecoderDecodeInstruction(&decoder, nullptr, bytes.data(), bytes.size(), &decoded) != ZYAN_STATUS_SUCCESS)
    return {};
  Instruction instruction{flow_of(decoded), address, bytes.first(decoded.length)};
  instruction.opcode = decoded.opcode;
  const auto& raw = decoded.raw;
  if (raw.imm[0].is_relative != 0) {
    instruction.target = instruction.end() + raw.imm[0].value.s;
  } else if (raw.disp.size == 32 && raw.modrm.offset != 0 && raw.modrm.mod == 0 && raw.modrm.rm == 5) {
    instruction.operand = instruction.end() + raw.disp.value;
    instruction.operand_at = raw.disp.offset;
  }
  return instruction;
}

}  // namespace tinyprof::runner
