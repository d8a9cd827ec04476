// The dynamic section of an ELF image, and the lookup of its exported symbols. headers.h says what a `reader` is.
#pragma once

#include <elf.h>

#include <algorithm>
#include <utility>

#include "shared/elf/headers.h"
#include "shared/freestanding/span.h"

namespace tinyprof::elf {

// Calls visit(tag, value) for each entry of the dynamic section at this address.
void for_each_dynamic_entry(const auto& reader, uint64_t address, auto visit) {
  for (Elf64_Dyn entry{}; address != 0 && reader.read(address, entry) && entry.d_tag != DT_NULL;
       address += sizeof entry) {
    visit(entry.d_tag, entry.d_un.d_val);
  }
}

// The addresses of a module's tables. 0 for one that it lacks.
struct DynamicTables {
  uint64_t symbols = 0;
  uint64_t strings = 0;
  uint64_t versions = 0;
  uint64_t gnu_hash = 0;
  uint64_t hash = 0;
  uint64_t soname = 0;    // An offset in the strings.
  Span data_relocations;  // Without the leading relative ones, which name no symbol.
  Span call_relocations;  // Those of the PLT.
};

// For a loaded module, give its program headers and `bias`, which is what the loader has added to its addresses.
DynamicTables read_dynamic(const auto& reader, uint64_t section, std::span<const Elf64_Phdr> segments = {},
                           uint64_t bias = 0) {
  // glibc adds the bias to the section's addresses if it is writable, which the vDSO's is not. musl never does, and
  // glibc may not have come to it yet; the addresses then lie outside the module.
  const Elf64_Phdr* dynamic = find_segment(segments, PT_DYNAMIC);
  const bool is_writable = dynamic != nullptr && (dynamic->p_flags & PF_W) != 0;
  const Span linked = linked_extent(segments);
  DynamicTables tables;
  uint64_t data_bytes = 0;
  uint64_t call_bytes = 0;
  uint64_t relative_bytes = 0;
  for_each_dynamic_entry(reader, section, [&](int64_t tag, uint64_t value) {
    const uint64_t address = is_writable && linked.contains(value - bias) ? value : value + bias;
    switch (tag) {
      case DT_SYMTAB: tables.symbols = address; break;
      case DT_STRTAB: tables.strings = address; break;
      case DT_VERSYM: tables.versions = address; break;
      case DT_GNU_HASH: tables.gnu_hash = address; break;
      case DT_SONAME: tables.soname = value; break;
      case DT_HASH: tables.hash = address; break;
      case DT_RELA: tables.data_relocations.start = address; break;
      case DT_JMPREL: tables.call_relocations.start = address; break;
      case DT_RELASZ: data_bytes = value; break;
      case DT_PLTRELSZ: call_bytes = value; break;
      case DT_RELACOUNT: relative_bytes = value * sizeof(Elf64_Rela); break;
      default: break;
    }
  });
  tables.data_relocations.end = tables.data_relocations.start + data_bytes;
  tables.data_relocations.start += std::min(relative_bytes, data_bytes);
  tables.call_relocations.end = tables.call_relocations.start + call_bytes;
  return tables;
}

// A module's GNU hash table or, if it has none, its System V one. Both are arrays of 32-bit words.
template <class Reader>
class HashTable {
 public:
  HashTable(const Reader& reader, const DynamicTables& tables)
      : reader_(reader), is_gnu_(tables.gnu_hash != 0), address_(is_gnu_ ? tables.gnu_hash : tables.hash) {
    if (address_ == 0) return;
    bucket_count_ = word(0);
    first_symbol_ = is_gnu_ ? word(1) : 0;
    buckets_ = is_gnu_ ? 4 + 2 * uint64_t{word(2)} : 2;
  }

  // The index of the first symbol that may have this name and for which wanted(index) holds, or 0.
  uint32_t find(const char* name, auto wanted) const {
    constexpr unsigned longest_chain = 4096;  // Another process may have overwritten its table.
    if (bucket_count_ == 0) return 0;
    const uint32_t hash = hash_of(name);
    uint32_t index = word(buckets_ + hash % bucket_count_);
    for (unsigned steps = 0; index != 0 && steps < longest_chain; ++steps) {
      const uint32_t link = chain(index);
      if ((!is_gnu_ || (link | 1) == (hash | 1)) && wanted(index)) return index;
      index = !is_gnu_ ? link : (link & 1) != 0 ? 0 : index + 1;
    }
    return 0;
  }

  // The first and the end index of the symbols in the table, which include every definition.
  [[nodiscard]] std::pair<uint32_t, uint32_t> symbols() const {
    if (!is_gnu_) return {0, address_ == 0 ? 0 : word(1)};
    uint32_t last = 0;
    for (uint32_t bucket = 0; bucket < bucket_count_; ++bucket) last = std::max(last, word(buckets_ + bucket));
    if (last == 0) return {};
    while ((chain(last) & 1) == 0) ++last;
    return {first_symbol_, last + 1};
  }

 private:
  [[nodiscard]] uint32_t word(uint64_t index) const {
    uint32_t value = 0;
    return reader_.read(address_ + index * sizeof value, value) ? value : 0;
  }

  // GNU: the symbol's hash, with the lowest bit set at the end of a chain. System V: the next symbol.
  [[nodiscard]] uint32_t chain(uint32_t symbol) const {
    return word(buckets_ + bucket_count_ + symbol - first_symbol_);
  }

  [[nodiscard]] uint32_t hash_of(const char* name) const {
    uint32_t hash = is_gnu_ ? 5381 : 0;
    for (; *name != '\0'; ++name) {
      hash = hash * (is_gnu_ ? 33 : 16) + static_cast<uint8_t>(*name);
      if (!is_gnu_) hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    return hash;
  }

  const Reader& reader_;
  bool is_gnu_;
  uint64_t address_;
  uint32_t bucket_count_ = 0;
  uint32_t first_symbol_ = 0;
  uint64_t buckets_ = 0;  // The index of the first bucket's word.
};

enum class Version : uint8_t { default_only, any };

// The index of the module's own definition of a symbol, or 0.
uint32_t find_definition(const auto& reader, const DynamicTables& tables, const char* name, Version wanted) {
  return HashTable(reader, tables).find(name, [&](uint32_t index) {
    constexpr uint16_t hidden_version = 0x8000;
    Elf64_Sym symbol{};
    uint16_t version = 0;
    if (wanted == Version::default_only && tables.versions != 0 &&
        !reader.read(tables.versions + index * sizeof version, version))
      return false;
    return reader.read(tables.symbols + index * sizeof symbol, symbol) && symbol.st_shndx != SHN_UNDEF &&
           ELF64_ST_BIND(symbol.st_info) != STB_LOCAL && (version & hidden_version) == 0 &&
           reader.has_text(tables.strings + symbol.st_name, name);
  });
}

}  // namespace tinyprof::elf
