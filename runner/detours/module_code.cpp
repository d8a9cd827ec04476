#include "runner/detours/module_code.h"

#include <algorithm>
#include <array>
#include <string>

#include "shared/arch/arch.h"

namespace tinyprof::runner {

ModuleCode::ModuleCode(const symbols::ElfFile& elf)
    : read_segment_([&file = elf.file()](const Elf64_Phdr& segment, uint64_t offset, std::span<char> into) {
        file.read(segment.p_offset + offset, into);
        return true;
      }) {
  Elf64_Ehdr header{};
  elf.file().read(0, {reinterpret_cast<char*>(&header), sizeof header});
  segments_.resize(header.e_phnum);
  elf.file().read(header.e_phoff, {reinterpret_cast<char*>(segments_.data()), segments_.size() * sizeof(Elf64_Phdr)});
}

ModuleCode::ModuleCode(const proc::RemoteModule& module, const proc::RemoteMemory& memory)
    : segments_(module.segments()),
      read_segment_([&memory, bias = module.bias()](const Elf64_Phdr& segment, uint64_t offset, std::span<char> into) {
        return memory.read(bias + segment.p_vaddr + offset, into.data(), into.size());
      }) {}

const Elf64_Phdr* ModuleCode::segment_at(uint64_t address) const {
  const auto found = std::ranges::find_if(segments_, [=](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz;
  });
  return found == segments_.end() ? nullptr : &*found;
}

uint64_t ModuleCode::address_of(uint32_t segment_type) const {
  const auto found = std::ranges::find(segments_, segment_type, &Elf64_Phdr::p_type);
  return found == segments_.end() ? 0 : found->p_vaddr;
}

bool ModuleCode::read_into(uint64_t address, std::span<char> into) const {
  const Elf64_Phdr* segment = segment_at(address);
  return segment != nullptr && into.size() <= segment->p_vaddr + segment->p_filesz - address &&
         read_segment_(*segment, address - segment->p_vaddr, into);
}

bool ModuleCode::has_text(uint64_t address, const char* text) const {
  const std::string_view wanted(text, strlen(text) + 1);
  std::string found(wanted.size(), '\0');
  return read_into(address, found) && found == wanted;
}

Span ModuleCode::code_around(uint64_t address, Span span) const {
  const Elf64_Phdr* segment = segment_at(address);
  if (segment == nullptr || (segment->p_flags & PF_X) == 0) return {};
  return {std::max(span.start, segment->p_vaddr), std::min(span.end, segment->p_vaddr + segment->p_filesz)};
}

std::vector<uint8_t> ModuleCode::bytes(Span span) const {
  std::vector<uint8_t> bytes(span.size());
  if (!read_into(span.start, {reinterpret_cast<char*>(bytes.data()), bytes.size()})) bytes.clear();
  return bytes;
}

std::span<const uint8_t> ModuleCode::at(uint64_t address) const {
  constexpr uint64_t overlap = 32;
  const uint64_t page = arch::page_floor(address);
  const Span span = code_around(address, {page, page + arch::page_size + overlap});
  if (span.size() == 0) return {};
  const auto [entry, is_new] = pages_.try_emplace(span.start);
  if (is_new) entry->second = bytes(span);
  return std::span(entry->second).subspan(std::min<uint64_t>(address - span.start, entry->second.size()));
}

// .eh_frame_hdr ends in a sorted table. Every linker gives it these encodings: pairs of 32-bit offsets from the header.
uint64_t ModuleCode::function_before(uint64_t address) const {
  struct Header {
    std::array<uint8_t, 4> version_and_encodings;
    int32_t eh_frame;
    uint32_t count;
  };
  const uint64_t table = address_of(PT_GNU_EH_FRAME);
  Header header{};
  if (table == 0 || !read(table, header) || header.version_and_encodings != std::array<uint8_t, 4>{1, 0x1b, 3, 0x3b})
    return 0;
  const auto start_of = [&](uint64_t index) {
    int32_t offset = 0;
    return read(table + sizeof header + index * 2 * sizeof offset, offset) ? table + offset : UINT64_MAX;
  };
  uint64_t low = 0;
  for (uint64_t high = header.count; low < high;) {
    const uint64_t middle = (low + high) / 2;
    start_of(middle) <= address ? low = middle + 1 : high = middle;
  }
  return low == 0 ? 0 : start_of(low - 1);
}

elf::DynamicTables ModuleCode::tables() const { return elf::read_dynamic(*this, address_of(PT_DYNAMIC)); }

bool ModuleCode::has_fixed_address() const { return address_of(PT_LOAD) != 0; }

// Every linker puts the strings after the dynamic symbols, whose values are no pointers.
bool ModuleCode::has_pointer_to(uint64_t address) const {
  const elf::DynamicTables dynamic = tables();
  const std::string_view pointer(reinterpret_cast<const char*>(&address), sizeof address);
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_LOAD) continue;
    const std::vector<uint8_t> content = bytes({segment.p_vaddr, segment.p_vaddr + segment.p_filesz});
    const std::string_view text(reinterpret_cast<const char*>(content.data()), content.size());
    for (size_t at = text.find(pointer); at != text.npos; at = text.find(pointer, at + 1)) {
      if (!Span{dynamic.symbols, dynamic.strings}.contains(segment.p_vaddr + at)) return true;
    }
  }
  return false;
}

bool ModuleCode::exports(const char* name) const {
  return elf::find_definition(*this, tables(), name, elf::Version::any) != 0;
}

std::vector<uint64_t> ModuleCode::got_entries_of(std::span<const uint32_t> symbols) const {
  std::vector<uint64_t> entries;
  const elf::DynamicTables dynamic = tables();
  for (const Span table : {dynamic.data_relocations, dynamic.call_relocations}) {
    Elf64_Rela relocation{};
    for (uint64_t at = table.start; at < table.end && read(at, relocation); at += sizeof relocation) {
      const bool is_wanted = std::ranges::count(symbols, ELF64_R_SYM(relocation.r_info)) != 0;
      if (is_wanted && arch::is_got_relocation(ELF64_R_TYPE(relocation.r_info))) entries.push_back(relocation.r_offset);
    }
  }
  return entries;
}

}  // namespace tinyprof::runner
