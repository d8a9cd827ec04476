// The agent's reader of call frame information: against binutils on a real library, and on tables made by hand.
#include "agent/dwarf/cfi.h"

#include <dwarf.h>
#include <gtest/gtest.h>
#include <link.h>

#include <cstring>
#include <sstream>

#include "tests/support/sandbox.h"

namespace tinyprof::test {
namespace {

using agent::CfiReader;
using agent::RegisterRule;
using agent::UnwindRule;
using Bytes = std::vector<uint8_t>;

Span span_of(const Bytes& bytes) {
  const auto start = reinterpret_cast<uint64_t>(bytes.data());
  return {start, start + bytes.size()};
}

// An .eh_frame_hdr, a CIE and the FDE of one function of 256 bytes. At its start, the CFA is sp + 8.
class OneFunction {
 public:
  static constexpr uint32_t start = 0x1000;  // From the table.

  // With `sizes`, those of an address and of a segment selector, the CIE is of version 4.
  explicit OneFunction(const Bytes& instructions, const Bytes& sizes = {}) {
    constexpr uint8_t relative = DW_EH_PE_pcrel | DW_EH_PE_sdata4;
    constexpr uint32_t cie = 20;
    Bytes cie_body{1, 'z', 'R', 0, 1, 0x78, 16, 1, relative, DW_CFA_def_cfa, 7, 8, DW_CFA_offset | 16, 1};
    if (!sizes.empty()) cie_body[0] = 4;
    cie_body.insert(cie_body.begin() + 4, sizes.begin(), sizes.end());
    const size_t fde = cie + 8 + cie_body.size();
    bytes = {1, relative, DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4};
    add_words({cie - 4, 1, start, fde, 4 + cie_body.size(), 0});
    bytes.insert(bytes.end(), cie_body.begin(), cie_body.end());
    add_words({13 + instructions.size(), fde + 4 - cie, start - (fde + 8), 256});
    bytes.push_back(0);  // No augmentation data.
    bytes.insert(bytes.end(), instructions.begin(), instructions.end());
  }

  bool find(int64_t offset) {
    return reader.find(span_of(bytes).start, span_of(bytes), span_of(bytes).start + start + offset);
  }

  // Its kind, its offset and where bp is saved. Zeros if there is none.
  std::array<uint64_t, 3> rule_at(int64_t offset) {
    if (!find(offset)) return {};
    const UnwindRule rule = reader.reduced();
    return {rule.kind(), rule.offset(), rule.saved_bp_offset()};
  }

  Bytes bytes;
  CfiReader reader{};

 private:
  void add_words(std::initializer_list<size_t> words) {
    for (const size_t word : words) {
      for (int shift = 0; shift < 32; shift += 8) bytes.push_back(static_cast<uint8_t>(word >> shift));
    }
  }
};

using Rule = std::array<uint64_t, 3>;

const Bytes pushes_bp{DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset,   16, DW_CFA_offset | 6, 2,
                      DW_CFA_advance_loc | 3, DW_CFA_def_cfa_register, 6};

TEST(Cfi, AVersion4CieIsReadIfItsSizesAreOurs) {
  EXPECT_EQ(OneFunction(pushes_bp, {8, 0}).rule_at(1), (Rule{UnwindRule::from_sp, 16, 16}));
  EXPECT_FALSE(OneFunction(pushes_bp, {4, 0}).find(1));
  EXPECT_FALSE(OneFunction(pushes_bp, {8, 2}).find(1));
}

TEST(Cfi, EachRowHoldsFromItsAddressToTheNext) {
  OneFunction function(pushes_bp);
  EXPECT_EQ(function.rule_at(0), (Rule{UnwindRule::from_sp, 8, 0}));
  EXPECT_EQ(function.rule_at(1), (Rule{UnwindRule::from_sp, 16, 16}));
  EXPECT_EQ(function.rule_at(3), (Rule{UnwindRule::from_sp, 16, 16}));
  EXPECT_EQ(function.rule_at(4), (Rule{UnwindRule::from_bp, 16, 16}));
  EXPECT_EQ(function.rule_at(255), (Rule{UnwindRule::from_bp, 16, 16}));
  EXPECT_FALSE(function.find(256));
  EXPECT_FALSE(function.find(-1));
}

TEST(Cfi, AStateIsRestoredAfterAnEarlyReturn) {
  OneFunction function({DW_CFA_def_cfa_offset, 48, DW_CFA_advance_loc | 8, DW_CFA_remember_state, DW_CFA_def_cfa_offset,
                        8, DW_CFA_advance_loc | 1, DW_CFA_restore_state});
  EXPECT_EQ(function.rule_at(8), (Rule{UnwindRule::from_sp, 8, 0}));
  EXPECT_EQ(function.rule_at(9), (Rule{UnwindRule::from_sp, 48, 0}));
}

TEST(Cfi, ARealignedStackHasARuleOfItsOwn) {
  OneFunction function(
      {DW_CFA_expression, 6, 2, DW_OP_breg6, 0, DW_CFA_def_cfa_expression, 3, DW_OP_breg6, 0x68, DW_OP_deref});
  EXPECT_EQ(function.rule_at(0), (Rule{UnwindRule::realigned, 24, 0}));
}

TEST(Cfi, WhatFitsNoSmallRuleIsLeftToTheGeneralUnwinder) {
  for (const Bytes& instructions : {Bytes{DW_CFA_def_cfa, 3, 8},
                                    {DW_CFA_def_cfa_offset, 12},
                                    {DW_CFA_register, 16, 3},
                                    {DW_CFA_def_cfa_offset, 0x80, 0x80, 0x80, 2},
                                    {DW_CFA_offset | 6, 0x80, 4}}) {
    EXPECT_EQ(OneFunction(instructions).rule_at(0)[0], UnwindRule::irregular) << testing::PrintToString(instructions);
  }
  EXPECT_EQ(OneFunction({DW_CFA_undefined, 16}).rule_at(0)[0], UnwindRule::outermost);
}

TEST(Cfi, BrokenInstructionsGiveNoRow) {
  for (const Bytes& instructions : {Bytes{DW_CFA_restore_state},
                                    Bytes(9, DW_CFA_remember_state),
                                    {0x3f, 0},
                                    {DW_CFA_def_cfa_offset, 0x80},
                                    {DW_CFA_def_cfa_expression, 9, 0}}) {
    EXPECT_FALSE(OneFunction(instructions).find(0)) << testing::PrintToString(instructions);
  }
}

TEST(Cfi, ATableThatIsCutAnywhereGivesNoRow) {
  OneFunction function(pushes_bp);
  while (!function.bytes.empty()) {
    function.bytes = Bytes(function.bytes.begin(), function.bytes.end() - 1);
    EXPECT_FALSE(function.find(4)) << function.bytes.size();
  }
}

// The examples of the DWARF standard.
TEST(ByteReader, ReadsLeb128AndFailsAtTheEnd) {
  const Bytes bytes{0xb9, 0x64, 0x7e, 0xff, 0x00, 0xff, 0x7e, 0x80};
  agent::ByteReader reader(span_of(bytes).start, span_of(bytes));
  EXPECT_EQ(reader.unsigned_leb(), 12857);
  EXPECT_EQ(reader.signed_leb(), -2);
  EXPECT_EQ(reader.signed_leb(), 127);
  EXPECT_EQ(reader.signed_leb(), -129);
  EXPECT_FALSE(reader.failed());
  reader.unsigned_leb();
  EXPECT_TRUE(reader.failed());
}

// As readelf prints it.
std::string text_of(const RegisterRule& rule, bool is_cfa) {
  constexpr std::array names{"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
                             "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};
  const std::string offset = (rule.value < 0 ? "" : "+") + std::to_string(rule.value);
  switch (rule.kind) {
    case RegisterRule::in_register: return is_cfa ? names.at(rule.source) + offset : "r" + std::to_string(rule.source);
    case RegisterRule::at_cfa: return "c" + offset;
    case RegisterRule::is_cfa: return "v" + offset;
    case RegisterRule::at_expression: return "exp";
    case RegisterRule::is_expression: return is_cfa ? "exp" : "vexp";
    default: return "u";
  }
}

TEST(Cfi, EveryRowOfLibcIsReadelfs) {
  struct Library {
    std::string path;
    uint64_t base = 0;
    uint64_t table = 0;
  } libc;
  const auto visit = [](dl_phdr_info* module, size_t, void* result) {
    if (strstr(module->dlpi_name, "/libc.so") == nullptr) return 0;
    for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      if (segment.p_type != PT_GNU_EH_FRAME) continue;
      *static_cast<Library*>(result) = {module->dlpi_name, module->dlpi_addr, module->dlpi_addr + segment.p_vaddr};
    }
    return 1;
  };
  ASSERT_EQ(dl_iterate_phdr(visit, &libc), 1);

  // The address, the CFA and the return address of each row of an FDE that lies within its function.
  std::istringstream rows(Sandbox().must("readelf --debug-dump=no-follow-links,frames-interp " + libc.path + R"sh( |
      sed 's/ ([a-z0-9]*)//g' | awk '/ CIE /{ end = "" } / FDE /{ end = "x" substr($NF, 22) }
                                     length($1) == 16 && "x" $1 < end { print $1, $2, $NF }')sh"));
  CfiReader reader{};
  size_t count = 0;
  uint64_t address = 0;
  for (std::string cfa, pc; rows >> std::hex >> address >> cfa >> pc; ++count) {
    ASSERT_TRUE(reader.find(libc.table, {libc.base, UINT64_MAX}, libc.base + address)) << std::hex << address;
    ASSERT_EQ(text_of(reader.row().cfa, true), cfa) << std::hex << address;
    ASSERT_EQ(text_of(reader.row().registers[agent::pc_register], false), pc) << std::hex << address;
  }
  EXPECT_GT(count, 10'000);
}

}  // namespace
}  // namespace tinyprof::test
