#include "agent/elf/elf_image.h"

#include <sys/mman.h>

#include "agent/base/imports.h"
#include "agent/base/readable.h"
#include "shared/elf/headers.h"

namespace tinyprof::agent {
namespace {

std::span<const Elf64_Phdr> segments_of(const link_map* map) {
  if (map == executable_map())
    return {reinterpret_cast<const Elf64_Phdr*>(auxiliary_value(AT_PHDR)), auxiliary_value(AT_PHNUM)};
  // A library's first segment holds its headers, and is nearly always linked at 0.
  const Range mapped = mapped_range(map);
  for (const uint64_t address : {mapped.start, uint64_t{map->l_addr}}) {
    if (!mapped.contains(address) && !is_readable(address)) continue;
    if (!elf::has_magic(reinterpret_cast<const void*>(address))) continue;
    const auto* header = reinterpret_cast<const Elf64_Ehdr*>(address);
    // Tools that rewrite a library, such as BOLT and patchelf, move its program headers to wherever there is room.
    const bool are_moved = header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > arch::page_size;
    const auto* first =
        are_moved ? program_headers_of(map) : reinterpret_cast<const Elf64_Phdr*>(address + header->e_phoff);
    return {first, first == nullptr ? 0U : header->e_phnum};
  }
  return {};
}

// The process's own memory, as a reader of shared/elf.
struct OwnMemory {
  bool read(uint64_t address, auto& value) const {
    __builtin_memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    return true;
  }
  [[nodiscard]] bool has_text(uint64_t address, const char* text) const {
    return equal(reinterpret_cast<const char*>(address), text);
  }
};

}  // namespace

bool is_go_program() {
  constexpr uint32_t go_build_id = 4;
  return !ElfImage(executable_map()).note("Go", go_build_id).empty();
}

ElfImage::ElfImage(const link_map* map)
    : map_(map),
      segments_(segments_of(map)),
      tables_(segments_.empty()
                  ? elf::DynamicTables{}
                  : elf::read_dynamic(OwnMemory(), reinterpret_cast<uint64_t>(map->l_ld), segments_, bias())) {}

Range ElfImage::extent() const {
  const Span linked = is_loader(map_) ? elf::contiguous_extent(segments_) : elf::linked_extent(segments_);
  return linked.size() == 0 ? Range{} : Range{bias() + linked.start, linked.size()};
}

const char* ElfImage::soname() const {
  return tables_.soname == 0 ? "" : reinterpret_cast<const char*>(tables_.strings + tables_.soname);
}

int ElfImage::protection_at(uint64_t address) const {
  int protection = PROT_NONE;
  for (const Elf64_Phdr& segment : segments_) {
    const uint64_t start = bias() + segment.p_vaddr;
    const uint64_t end = start + segment.p_memsz;
    if (address < arch::page_floor(start)) continue;
    if (segment.p_type == PT_GNU_RELRO && address < arch::page_floor(end)) return PROT_READ;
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

// A program asks for the version that libc has, and the loader takes a preloaded library's even if it is not the
// default one. libc_malloc_debug.so has no others.
Elf64_Sym* ElfImage::definition(const char* name) const {
  const uint32_t any = elf::find_definition(OwnMemory(), tables_, name, elf::Version::any);
  if (any == 0) return nullptr;
  const uint32_t preferred = elf::find_definition(OwnMemory(), tables_, name, elf::Version::default_only);
  return symbols() + (preferred != 0 ? preferred : any);
}

uint64_t ElfImage::address_of(const char* name) const {
  const Elf64_Sym* symbol = definition(name);
  if (symbol == nullptr) return 0;
  const uint64_t address = bias() + symbol->st_value;
  return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? reinterpret_cast<uint64_t (*)()>(address)() : address;
}

std::span<Elf64_Sym> ElfImage::defined_symbols() const {
  const auto [first, end] = elf::HashTable(OwnMemory(), tables_).symbols();
  return {symbols() + first, end - first};
}

}  // namespace tinyprof::agent
