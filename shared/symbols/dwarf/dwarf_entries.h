// Reads DWARF's entries (DIEs) with libdw.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>

namespace tinyprof::symbols {

inline constexpr int max_nesting = 1000;  // Of entries in one another, and of references. Damaged DWARF can loop.

// The entry that an attribute refers to. libdw would seek that of a DW_FORM_ref_sup in the file that refers to it.
inline std::optional<Dwarf_Die> referenced_by(Dwarf_Attribute attribute) {
  Dwarf_Die die;
  if (attribute.form != DW_FORM_ref_sup4 && attribute.form != DW_FORM_ref_sup8)
    return dwarf_formref_die(&attribute, &die) != nullptr ? std::optional(die) : std::nullopt;
  attribute.form = attribute.form == DW_FORM_ref_sup4 ? DW_FORM_data4 : DW_FORM_data8;
  Dwarf_Word offset = 0;
  Dwarf* supplement = dwarf_getalt(dwarf_cu_getdwarf(attribute.cu));
  const bool is_found = dwarf_formudata(&attribute, &offset) == 0 && dwarf_offdie(supplement, offset, &die) != nullptr;
  return is_found ? std::optional(die) : std::nullopt;
}

// As dwarf_attr_integrate, with the references followed as above.
inline Dwarf_Attribute* inherited_attribute(Dwarf_Die die, unsigned name, Dwarf_Attribute* result) {
  constexpr int longest_chain = 16;
  for (int steps = 0; steps <= longest_chain; ++steps) {
    if (dwarf_attr(&die, name, result) != nullptr) return result;
    const bool has_origin = dwarf_attr(&die, DW_AT_abstract_origin, result) != nullptr ||
                            dwarf_attr(&die, DW_AT_specification, result) != nullptr;
    const std::optional<Dwarf_Die> origin = has_origin ? referenced_by(*result) : std::nullopt;
    if (!origin) break;
    die = *origin;
  }
  return nullptr;
}

// 0 if it is not known.
inline uint32_t declaring_line(Dwarf_Die die) {
  Dwarf_Attribute attribute;
  Dwarf_Word line = 0;
  return dwarf_formudata(inherited_attribute(die, DW_AT_decl_line, &attribute), &line) == 0
             ? static_cast<uint32_t>(line)
             : 0;
}

inline const char* string_of(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(inherited_attribute(die, name, &attribute));
}

inline std::optional<Dwarf_Word> number_of(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) == 0 ? std::optional(value) : std::nullopt;
}

inline const char* linkage_name_of(Dwarf_Die die) {
  const char* name = string_of(die, DW_AT_linkage_name);
  return name != nullptr ? name : string_of(die, DW_AT_MIPS_linkage_name);
}

// Most functions are only declared, and this tells without reading the entry.
inline bool has_code(Dwarf_Die die) {
  return dwarf_hasattr(&die, DW_AT_low_pc) != 0 || dwarf_hasattr(&die, DW_AT_ranges) != 0;
}

inline bool is_block(int tag) {
  return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

// A namespace, a type or a function: what a function can be declared in.
inline bool is_declaration(int tag) {
  return tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
         tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

// Calls visit(child), which gives what visit_children gave for that child, or null if it did not descend.
// Returns the address of the mark that ends the children, if known. Without it, libdw would find the next sibling by
// reading them all again, at each level of nesting.
template <class Visit>
char* visit_children(Dwarf_Die outer, const Visit& visit) {
  Dwarf_Die die;
  if (dwarf_child(&outer, &die) != 0) return nullptr;
  while (true) {
    Dwarf_Die next{};
    if (char* end = visit(die)) {
      next.addr = end + 1;
      next.cu = die.cu;
      if (dwarf_tag(&next) == DW_TAG_invalid) return end + 1;
    } else if (const int status = dwarf_siblingof(&die, &next); status != 0) {
      return status == 1 ? static_cast<char*>(next.addr) : nullptr;
    }
    if (next.addr <= die.addr) return nullptr;
    die = next;
  }
}

struct DeclaringFile {
  Dwarf_Die unit;    // Whose line table lists the file.
  const char* name;  // Null if the table does not.
};

// `unit` has the lines of the entry. A definition leaves out what it has in common with its declaration, which may be
// in another unit.
inline std::optional<DeclaringFile> declaring_file(Dwarf_Die unit, Dwarf_Die die) {
  Dwarf_Attribute attribute;
  Dwarf_Word file = 0;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(inherited_attribute(die, DW_AT_decl_file, &attribute), &file) != 0) return std::nullopt;
  if (Dwarf_Die declaring; attribute.cu != die.cu && dwarf_cu_die(attribute.cu, &declaring, nullptr, nullptr, nullptr,
                                                                  nullptr, nullptr, nullptr) != nullptr)
    unit = declaring;
  if (dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return std::nullopt;
  return DeclaringFile{unit, dwarf_filesrc(files, file, nullptr, nullptr)};
}

}  // namespace tinyprof::symbols
