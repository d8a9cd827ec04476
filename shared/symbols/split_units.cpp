#include "shared/symbols/split_units.h"

#include <dwarf.h>

#include <algorithm>
#include <array>

#include "shared/symbols/dwarf/dwarf_entries.h"
#include "shared/symbols/dwarf/section_reader.h"

namespace tinyprof::symbols {
namespace {

std::span<char> from_offset(std::span<char> section, uint64_t offset) {
  return section.subspan(std::min<uint64_t>(offset, section.size()));
}

// A list of .debug_ranges, as in section 2.17.3 of DWARF 4.
void visit_address_pairs(SectionReader list, uint64_t base, const std::function<void(Span)>& visit) {
  while (true) {
    const uint64_t start = list.fixed(8);
    const uint64_t end = list.fixed(8);
    if (start == 0 && end == 0) return;
    if (start == UINT64_MAX) {
      base = end;
    } else {
      visit({base + start, base + end});
    }
  }
}

}  // namespace

Dwarf_Die SplitUnits::full_unit(Dwarf_Die unit) {
  const bool is_gnu = dwarf_hasattr(&unit, DW_AT_GNU_dwo_name) != 0;
  if (!is_gnu && dwarf_hasattr(&unit, DW_AT_dwo_name) == 0) return unit;
  const auto [entry, is_new] = by_skeleton_.try_emplace(unit.cu, unit);
  Dwarf_Die& full = entry->second;
  if (!is_new) return full;

  uint64_t id = 0;
  dwarf_cu_info(unit.cu, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr);
  id = number_of(unit, skeleton_dwo_id).value_or(id);
  const char* folder = string_of(unit, DW_AT_comp_dir);
  const char* name = string_of(unit, is_gnu ? DW_AT_GNU_dwo_name : DW_AT_dwo_name);
  if (id == 0 || name == nullptr) return unit;
  files_.find(id, folder != nullptr ? folder : "", name, [&](const SplitSections& sections) {
    const std::optional<Dwarf_Die> split = join(unit, id, sections);
    full = split.value_or(unit);
    return split.has_value();
  });
  return full;
}

// To libdw the split unit is a file of its own, whose .debug_addr is the skeleton's part of the module's.
std::optional<Dwarf_Die> SplitUnits::join(Dwarf_Die skeleton, uint64_t id, const SplitSections& sections) {
  Unit unit;
  dwarf_cu_info(skeleton.cu, &unit.version, nullptr, nullptr, nullptr, nullptr, nullptr, &unit.offset_size);
  if (dwarf_lowpc(&skeleton, &unit.base_address) != 0) unit.base_address = 0;
  if (unit.version < 5) {
    unit.range_lists =
        from_offset(skeletons_.section(".debug_ranges"), number_of(skeleton, DW_AT_GNU_ranges_base).value_or(0));
  } else if (!sections.rnglists.empty()) {
    unit.range_lists = sections.rnglists;
    unit.range_offsets = unit.offset_size == 4 ? 12 : 20;  // The size of the header.
  } else {                                                 // GCC before 11 leaves them with the skeleton.
    unit.range_lists = skeletons_.section(".debug_rnglists");
    unit.range_offsets = number_of(skeleton, DW_AT_rnglists_base).value_or(0);
  }
  std::optional<Dwarf_Word> addresses = number_of(skeleton, DW_AT_addr_base);
  if (!addresses) addresses = number_of(skeleton, DW_AT_GNU_addr_base);

  const auto borrowed = std::to_array<BorrowedSection>({
      {".debug_info", sections.info},
      {".debug_types", sections.types},
      {".debug_abbrev", sections.abbrev},
      {".debug_line", sections.line},
      {".debug_str", sections.str},
      {".debug_str_offsets", sections.str_offsets},
      {".debug_addr", from_offset(skeletons_.section(".debug_addr"), addresses.value_or(0))},
      {unit.version < 5 ? ".debug_ranges" : ".debug_rnglists", unit.range_lists},
  });
  if (sections.info.empty() || sections.abbrev.empty()) return std::nullopt;
  unit.image = std::make_unique<DwarfImage>(borrowed, "");

  Dwarf_Half version = 0;
  uint8_t type = 0;
  Dwarf_Die die;
  for (Dwarf_CU* next = nullptr;
       dwarf_get_units(unit.image->dwarf(), next, &next, &version, &type, &die, nullptr) == 0;) {
    uint64_t its_id = 0;
    dwarf_cu_info(next, nullptr, nullptr, nullptr, nullptr, &its_id, nullptr, nullptr);
    if (type != DW_UT_split_compile || its_id != id || version != unit.version) continue;
    units_.emplace(next, std::move(unit));
    return die;
  }
  return std::nullopt;
}

void SplitUnits::for_each_range(Dwarf_Die die, const std::function<void(Span)>& visit) const {
  ptrdiff_t next = 0;
  Dwarf_Addr base = 0;
  Dwarf_Attribute list;
  if (const auto found = units_.find(die.cu);
      found != units_.end() && dwarf_attr(&die, DW_AT_ranges, &list) != nullptr) {
    const Unit& unit = found->second;
    Dwarf_Word offset = 0;
    if (dwarf_formudata(&list, &offset) != 0) return;
    base = unit.base_address;
    if (unit.version < 5) return visit_address_pairs(SectionReader(from_offset(unit.range_lists, offset)), base, visit);
    if (list.form == DW_FORM_rnglistx) {
      SectionReader table(from_offset(unit.range_lists, unit.range_offsets + offset * unit.offset_size));
      if (table.at_end()) return;
      offset = unit.range_offsets + table.fixed(unit.offset_size);
    }
    // Given the offset of an entry, libdw goes on from there with the caller's base.
    if (offset == 0 || offset >= unit.range_lists.size()) return;
    next = static_cast<ptrdiff_t>(offset);
  }
  for (Span code; (next = dwarf_ranges(&die, next, &base, &code.start, &code.end)) > 0;) visit(code);
}

}  // namespace tinyprof::symbols
