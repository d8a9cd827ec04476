// The headers and symbol tables of a 64-bit ELF image. Nothing here allocates, so the agent uses it too.
//
// The image may be in this process, in another or in a file. A `reader` hides which, and has two members:
//   bool read(uint64_t address, auto& value) const;
//   bool has_text(uint64_t address, const char* text) const;  // Only for find_definition.
#pragma once

#include <elf.h>

#include <algorithm>
#include <span>

#include "shared/arch/arch.h"
#include "shared/freestanding/c_strings.h"
#include "shared/freestanding/span.h"

namespace tinyprof::elf {

inline bool has_magic(const void* header) { return starts_with(static_cast<const char*>(header), ELFMAG); }

// Whether it is the header of a program or library for this processor.
inline bool is_native(const Elf64_Ehdr& header) {
  return has_magic(&header) && header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == arch::elf_machine;
}

// The pages that the loadable segments cover, at the addresses that they were linked for. Empty if there are none.
inline Span linked_extent(std::span<const Elf64_Phdr> segments) {
  Span extent{UINT64_MAX, 0};
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    extent = {std::min(extent.start, arch::page_floor(segment.p_vaddr)),
              std::max(extent.end, arch::page_ceil(segment.p_vaddr + segment.p_memsz))};
  }
  return extent.start < extent.end ? extent : Span{};
}

// The first of this type, or null.
inline const Elf64_Phdr* find_segment(std::span<const Elf64_Phdr> segments, uint32_t type) {
  const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
  return found == segments.end() ? nullptr : &*found;
}

// The same as linked_extent, but only up to the first gap between segments. The kernel leaves the gaps of the loader
// unreserved, and older loaders have one of 2 MiB after their code, in which other mappings come to lie.
inline Span contiguous_extent(std::span<const Elf64_Phdr> segments) {
  Span extent = linked_extent(segments);
  extent.end = extent.start;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && arch::page_floor(segment.p_vaddr) <= extent.end)
      extent.end = arch::page_ceil(segment.p_vaddr + segment.p_memsz);
  }
  return extent;
}

// Calls visit(const Elf64_Sym&, const char* name) for each symbol of a table. A damaged table gives fewer or none.
void for_each_symbol(std::span<const Elf64_Sym> symbols, std::span<const char> strings, auto visit) {
  if (strings.empty() || strings.back() != '\0') return;
  for (const Elf64_Sym& symbol : symbols) {
    if (symbol.st_name < strings.size()) visit(symbol, &strings[symbol.st_name]);
  }
}

}  // namespace tinyprof::elf
