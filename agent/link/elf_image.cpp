#include "agent/link/elf_image.h"

#include <sys/mman.h>

#include <algorithm>

#include "agent/link/imports.h"
#include "agent/unwind/stack_memory.h"

namespace tinyprof::agent {
namespace {

// Tools that rewrite a library, such as BOLT and patchelf, move its program headers to wherever there is room. glibc
// has their address in a private word of the link_map, which is found by its known value in the executable's.
std::span<const Elf64_Phdr> moved_segments_of(const link_map* map, uint16_t count) {
  constexpr unsigned least_words_of_record = 128;
  if (!is_linked(_dl_find_object)) return {};
  const auto* words = reinterpret_cast<const uint64_t*>(executable_map());
  for (unsigned index = 0; index + 1 < least_words_of_record; ++index) {
    if (words[index] != auxiliary_value(AT_PHDR) || words[index + 1] != auxiliary_value(AT_ENTRY)) continue;
    const Elf64_Phdr* segments = reinterpret_cast<const Elf64_Phdr* const*>(map)[index];
    return {segments, segments == nullptr ? 0U : count};
  }
  return {};
}

std::span<const Elf64_Phdr> segments_of(const link_map* map) {
  if (map == executable_map())
    return {reinterpret_cast<const Elf64_Phdr*>(auxiliary_value(AT_PHDR)), auxiliary_value(AT_PHNUM)};
  // A library's first segment holds its headers, and is nearly always linked at 0.
  dl_find_object object{};
  const bool known = is_linked(_dl_find_object) && _dl_find_object(map->l_ld, &object) == 0;
  const uint64_t start = known ? reinterpret_cast<uint64_t>(object.dlfo_map_start) : map->l_addr;
  for (const uint64_t address : {start, uint64_t{map->l_addr}}) {
    const bool mapped = (known && address == start) || is_readable(address);
    if (!mapped || !channel::starts_with(reinterpret_cast<const char*>(address), ELFMAG)) continue;
    const auto* header = reinterpret_cast<const Elf64_Ehdr*>(address);
    if (header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > channel::page_size)
      return moved_segments_of(map, header->e_phnum);
    return {reinterpret_cast<const Elf64_Phdr*>(address + header->e_phoff), header->e_phnum};
  }
  return {};
}

struct GnuHash {
  explicit GnuHash(const uint32_t* table)
      : buckets(table + 4 + 2 * table[2], table[0]), first(table[1]), chain(buckets.data() + buckets.size() - first) {}
  std::span<const uint32_t> buckets;
  uint32_t first;
  const uint32_t* chain;  // By symbol index. The lowest bit ends a chain.
};

}  // namespace

const link_map* agent_map() {
  static const link_map* found = nullptr;  // By the constructor at the latest, when the list cannot change.
  for (const link_map* map = executable_map(); found == nullptr; map = map->l_next) {
    if (map->l_ld == _DYNAMIC) found = map;
  }
  return found;
}

const link_map* executable_map() { return loader_state().r_map; }

bool is_go_program() {
  constexpr uint32_t go_build_id = 4;
  return !ElfImage(executable_map()).note("Go", go_build_id).empty();
}

ElfImage::ElfImage(const link_map* map) : map_(map), segments_(segments_of(map)) {
  const Elf64_Rela* data = nullptr;
  const Elf64_Rela* calls = nullptr;
  uint64_t data_count = 0;
  uint64_t call_count = 0;
  uint64_t relative_count = 0;
  for (const Elf64_Dyn* entry = map->l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    // The loader has added the bias to some of these, if the section is writable.
    const uint64_t value = entry->d_un.d_val;
    const uint64_t address = value < bias() ? value + bias() : value;
    switch (entry->d_tag) {
      case DT_SYMTAB: symbols_ = reinterpret_cast<Elf64_Sym*>(address); break;
      case DT_STRTAB: strings_ = reinterpret_cast<const char*>(address); break;
      case DT_VERSYM: versions_ = reinterpret_cast<const uint16_t*>(address); break;
      case DT_GNU_HASH: gnu_hash_ = reinterpret_cast<const uint32_t*>(address); break;
      case DT_HASH: hash_ = reinterpret_cast<const uint32_t*>(address); break;
      case DT_RELA: data = reinterpret_cast<const Elf64_Rela*>(address); break;
      case DT_JMPREL: calls = reinterpret_cast<const Elf64_Rela*>(address); break;
      case DT_RELASZ: data_count = value / sizeof(Elf64_Rela); break;
      case DT_PLTRELSZ: call_count = value / sizeof(Elf64_Rela); break;
      case DT_RELACOUNT: relative_count = value; break;
      default: break;
    }
  }
  if (relative_count < data_count) data_relocations_ = {data + relative_count, data_count - relative_count};
  call_relocations_ = {calls, call_count};
}

Range ElfImage::extent() const {
  uint64_t low = ~0ULL;
  uint64_t high = 0;
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_LOAD) continue;
    low = std::min(low, channel::page_floor(segment.p_vaddr));
    high = std::max(high, channel::page_ceil(segment.p_vaddr + segment.p_memsz));
  }
  return high == 0 ? Range{} : Range{bias() + low, high - low};
}

int ElfImage::protection_at(uint64_t address) const {
  int protection = PROT_NONE;
  for (const Elf64_Phdr& segment : segments_) {
    const uint64_t start = bias() + segment.p_vaddr;
    const uint64_t end = start + segment.p_memsz;
    if (address < channel::page_floor(start)) continue;
    if (segment.p_type == PT_GNU_RELRO && address < channel::page_floor(end)) return PROT_READ;
    if (segment.p_type == PT_LOAD && address < end) {
      protection = PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                   ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    }
  }
  return protection;
}

std::span<const uint8_t> ElfImage::note(const char* owner, uint32_t type) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_NOTE || protection_at(bias() + segment.p_vaddr) == PROT_NONE) continue;
    const uint64_t alignment = segment.p_align == 8 ? 8 : 4;
    const auto padded = [alignment](uint64_t size) { return (size + alignment - 1) & ~(alignment - 1); };
    const auto* notes = reinterpret_cast<const uint8_t*>(bias() + segment.p_vaddr);
    for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= segment.p_memsz;) {
      const auto* header = reinterpret_cast<const Elf64_Nhdr*>(notes + at);
      const uint64_t content = padded(at + sizeof *header + header->n_namesz);
      if (content + header->n_descsz > segment.p_memsz) break;
      if (header->n_type == type && equal(reinterpret_cast<const char*>(header + 1), owner)) {
        return {notes + content, header->n_descsz};
      }
      at = padded(content + header->n_descsz);
    }
  }
  return {};
}

bool ElfImage::defines(uint32_t index, const char* name, Version version) const {
  constexpr uint16_t hidden_version = 0x8000;
  const Elf64_Sym& symbol = symbols_[index];
  return symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL &&
         (version == Version::any || versions_ == nullptr || (versions_[index] & hidden_version) == 0) &&
         equal(strings_ + symbol.st_name, name);
}

// A program asks for the version that libc has, and the loader takes a preloaded library's even if it is not the
// default one. libc_malloc_debug.so has no others.
Elf64_Sym* ElfImage::definition(const char* name) const {
  Elf64_Sym* const any = find(name, Version::any);
  Elf64_Sym* const preferred = any == nullptr ? nullptr : find(name, Version::default_only);
  return preferred != nullptr ? preferred : any;
}

Elf64_Sym* ElfImage::find(const char* name, Version version) const {
  if (gnu_hash_ == nullptr) {
    for (uint32_t index = 0; hash_ != nullptr && index < hash_[1]; ++index) {
      if (defines(index, name, version)) return symbols_ + index;
    }
    return nullptr;
  }
  const GnuHash table(gnu_hash_);
  uint32_t hash = 5381;
  for (const char* letter = name; *letter != '\0'; ++letter) hash = hash * 33 + static_cast<uint8_t>(*letter);
  if (table.buckets.empty()) return nullptr;
  for (uint32_t index = table.buckets[hash % table.buckets.size()]; index != 0; ++index) {
    if ((table.chain[index] | 1) == (hash | 1) && defines(index, name, version)) return symbols_ + index;
    if ((table.chain[index] & 1) != 0) break;
  }
  return nullptr;
}

uint64_t ElfImage::address_of(const char* name) const {
  const Elf64_Sym* symbol = definition(name);
  if (symbol == nullptr) return 0;
  const uint64_t address = bias() + symbol->st_value;
  return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? reinterpret_cast<uint64_t (*)()>(address)() : address;
}

std::span<Elf64_Sym> ElfImage::defined_symbols() const {
  if (gnu_hash_ == nullptr) return {symbols_, hash_ == nullptr ? 0 : hash_[1]};
  const GnuHash table(gnu_hash_);
  uint32_t last = 0;
  for (const uint32_t index : table.buckets) last = std::max(last, index);
  if (last == 0) return {};
  while ((table.chain[last] & 1) == 0) ++last;
  return {symbols_ + table.first, last + 1 - table.first};
}

}  // namespace tinyprof::agent
