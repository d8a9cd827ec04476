#include "shared/symbols/dwarf_image.h"

#include <elfutils/libdw.h>

#include <cstring>
#include <future>
#include <string>
#include <vector>

#include "shared/base/error.h"
#include "shared/base/out_of_memory.h"

namespace tinyprof::symbols {
namespace {

// A short program has ended long before its C library's DWARF is decompressed.
constexpr uint64_t worth_a_thread = uint64_t{2} << 20;
constexpr size_t names_section = 1;

std::vector<const Section*> needed_sections(const ElfFile& elf) {
  std::vector<const Section*> sections;
  for (const char* part :
       {"abbrev", "addr", "aranges", "info", "line", "line_str", "ranges", "rnglists", "str", "str_offsets", "types"}) {
    for (const std::string prefix : {".debug_", ".zdebug_"}) {
      if (const Section* section = elf.find(prefix + part)) sections.push_back(section);
    }
  }
  return sections;
}

// An ELF file of these sections alone: the header, the section headers, the sections' names, and their content.
Buffer build_image(const ElfFile& elf) {
  const std::vector<const Section*> sections = needed_sections(elf);
  std::vector<Elf64_Shdr> headers(2);  // The null section, and the names.
  std::string names(1, '\0');
  for (const Section* section : sections) {
    Elf64_Shdr& header = headers.emplace_back();
    header.sh_name = static_cast<uint32_t>(names.size());
    header.sh_type = SHT_PROGBITS;
    header.sh_size = section->size;
    names.append(section->name).push_back('\0');
  }
  headers[names_section].sh_type = SHT_STRTAB;
  headers[names_section].sh_size = names.size();
  uint64_t size = sizeof(Elf64_Ehdr) + headers.size() * sizeof(Elf64_Shdr);
  for (Elf64_Shdr& header : std::span(headers).subspan(1)) {
    header.sh_offset = size;
    size += header.sh_size;
  }

  Elf64_Ehdr header{};
  elf.file().read(0, {reinterpret_cast<char*>(&header), sizeof header});
  header.e_phoff = header.e_phnum = 0;
  header.e_shoff = sizeof header;
  header.e_shnum = static_cast<uint16_t>(headers.size());
  header.e_shstrndx = names_section;

  Buffer image(size);
  const auto content = [&](size_t i) { return image.bytes().subspan(headers[i].sh_offset, headers[i].sh_size); };
  std::memcpy(image.bytes().data(), &header, sizeof header);
  std::memcpy(&image.bytes()[header.e_shoff], headers.data(), headers.size() * sizeof(Elf64_Shdr));
  names.copy(content(names_section).data(), names.size());
  std::vector<std::future<void>> inflating;
  for (size_t i = 0; i < sections.size(); ++i) {
    const auto read = [&, i] { elf.read(*sections[i], content(i + 2)); };
    if (sections[i]->compression != 0 && sections[i]->size >= worth_a_thread) {
      inflating.push_back(std::async(read));
    } else {
      read();
    }
  }
  for (std::future<void>& section : inflating) section.get();
  return image;
}

[[gnu::noreturn]] void throw_from_libdw() { throw_out_of_memory(); }

}  // namespace

DwarfImage::DwarfImage(const ElfFile& elf)
    : image_(build_image(elf)),
      elf_(elf_memory(image_.bytes().data(), image_.bytes().size()), &elf_end),
      dwarf_(elf_ ? dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr) : nullptr, &dwarf_end) {
  if (!dwarf_) throw Error("DamagedElf", "cannot read the debug information", elf.file().path());
  dwarf_new_oom_handler(dwarf_.get(), throw_from_libdw);  // Its own ends the process.
}

std::span<char> DwarfImage::line_tables() const {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
    const char* name = elf_strptr(elf_.get(), names_section, elf64_getshdr(section)->sh_name);
    if (name == nullptr || !std::string_view(name).ends_with("debug_line")) continue;
    const Elf_Data* data = elf_getdata(section, nullptr);
    if (data != nullptr && data->d_buf != nullptr) return {static_cast<char*>(data->d_buf), data->d_size};
  }
  return {};
}

uint64_t DwarfImage::bytes_to_copy(const ElfFile& elf) {
  uint64_t bytes = 0;
  for (const Section* section : needed_sections(elf)) bytes += section->size;
  return bytes;
}

}  // namespace tinyprof::symbols
