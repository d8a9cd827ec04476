// The input is a module's .eh_frame_hdr followed by its .eh_frame. The agent's CFI reader must read nothing outside
// it, and a small rule must say what the row that it was made from says.
#include <cstdlib>
#include <cstring>

#include "agent/dwarf/cfi.h"

namespace {

using namespace tinyprof::agent;

void check_rule(const CfiReader& reader) {
  const UnwindRule rule = reader.reduced();
  if (rule.kind() != UnwindRule::from_sp && rule.kind() != UnwindRule::from_bp) return;
  const RegisterRule& cfa = reader.row().cfa;
  const RegisterRule& bp = reader.row().registers[bp_register];
  if (cfa.source != (rule.kind() == UnwindRule::from_sp ? sp_register : bp_register)) abort();
  if (static_cast<int64_t>(rule.offset()) != cfa.value) abort();
  if (static_cast<int64_t>(rule.saved_bp_offset()) != (bp.kind == RegisterRule::at_cfa ? -bp.value : 0)) abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t first_entry = 12;
  constexpr size_t entry_bytes = 8;
  const auto table = reinterpret_cast<uint64_t>(data);
  static CfiReader reader;
  for (size_t at = first_entry; at + entry_bytes <= size && at < first_entry + 8 * entry_bytes; at += entry_bytes) {
    int32_t function = 0;
    memcpy(&function, data + at, sizeof function);
    for (const uint64_t offset : {0, 5, 40, 1000}) {
      if (reader.find(table, {table, table + size}, table + function + offset)) check_rule(reader);
    }
  }
  return 0;
}
