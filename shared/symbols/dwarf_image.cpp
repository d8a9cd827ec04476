#include "shared/symbols/dwarf_image.h"

#include <elfutils/libdw.h>

#include <algorithm>
#include <array>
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
constexpr size_t first_content_section = 2;

std::vector<const Section*> needed_sections(const ElfFile& elf) {
  std::vector<const Section*> sections;
  for (const char* part :
       {"abbrev", "addr", "aranges", "info", "line", "line_str", "ranges", "rnglists", "str", "str_offsets", "types"}) {
    if (const Section* section = elf.find(std::string(".debug_") + part)) sections.push_back(section);
  }
  return sections;
}

struct SectionSize {
  std::string_view name;
  uint64_t size;
};

// An ELF file of these sections alone: the header, the section headers, the sections' names, and room for their
// content.
Buffer empty_image(std::vector<SectionSize> sections) {
  // libdw refuses a file with no entries, lines or frames, and a dwz file may have only strings.
  sections.push_back({".debug_frame", 8});
  std::vector<Elf64_Shdr> headers(first_content_section);
  std::string names(1, '\0');
  for (const SectionSize& section : sections) {
    Elf64_Shdr& header = headers.emplace_back();
    header.sh_name = static_cast<uint32_t>(names.size());
    header.sh_type = SHT_PROGBITS;
    header.sh_size = section.size;
    names.append(section.name).push_back('\0');
  }
  headers[names_section].sh_type = SHT_STRTAB;
  headers[names_section].sh_size = names.size();
  uint64_t size = sizeof(Elf64_Ehdr) + headers.size() * sizeof(Elf64_Shdr);
  for (Elf64_Shdr& header : std::span(headers).subspan(1)) {
    header.sh_offset = size;
    size += header.sh_size;
  }

  Elf64_Ehdr header{};
  std::ranges::copy(std::array<uint8_t, 7>{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                    header.e_ident);
  header.e_shoff = header.e_ehsize = sizeof header;
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = static_cast<uint16_t>(headers.size());
  header.e_shstrndx = names_section;

  Buffer image(size);
  std::memcpy(image.bytes().data(), &header, sizeof header);
  std::memcpy(&image.bytes()[header.e_shoff], headers.data(), headers.size() * sizeof(Elf64_Shdr));
  names.copy(&image.bytes()[headers[names_section].sh_offset], names.size());
  return image;
}

Buffer copied_image(const ElfFile& elf) {
  const std::vector<const Section*> sections = needed_sections(elf);
  std::vector<SectionSize> sizes(sections.size());
  std::ranges::transform(sections, sizes.begin(),
                         [](auto* section) { return SectionSize{section->name, section->size}; });
  Buffer image = empty_image(std::move(sizes));
  const auto* headers = reinterpret_cast<const Elf64_Shdr*>(&image.bytes()[sizeof(Elf64_Ehdr)]) + first_content_section;
  std::vector<std::future<void>> inflating;
  for (size_t i = 0; i < sections.size(); ++i) {
    const auto read = [&, i] {
      elf.read(*sections[i], image.bytes().subspan(headers[i].sh_offset, headers[i].sh_size));
    };
    if (sections[i]->compression != 0 && sections[i]->size >= worth_a_thread) {
      inflating.push_back(std::async(read));
    } else {
      read();
    }
  }
  for (std::future<void>& section : inflating) section.get();
  return image;
}

Buffer image_of_placeholders(std::span<const BorrowedSection> sections) {
  std::vector<SectionSize> sizes(sections.size());
  std::ranges::transform(sections, sizes.begin(), [](auto& section) { return SectionSize{section.name, 1}; });
  return empty_image(std::move(sizes));
}

// libdw takes a DWARF 4 skeleton that has children, as those of rustc and of -fsplit-dwarf-inlining do, for a split
// unit, and then refuses its lines. Without an id it is an ordinary unit, so that attribute gets another name.
// The three bytes can be nothing else in an abbreviation, since 7 is neither a tag nor an attribute.
void rename_dwo_ids(std::span<char> abbreviations) {
  constexpr std::string_view dwo_id_of_8_bytes = "\xb1\x42\x07";
  const std::string_view text(abbreviations.data(), abbreviations.size());
  for (size_t at = 0; (at = text.find(dwo_id_of_8_bytes, at)) != text.npos;) {
    abbreviations[at++] = static_cast<char>(skeleton_dwo_id | 0x80);
    abbreviations[at++] = static_cast<char>(skeleton_dwo_id >> 7);
  }
}

[[gnu::noreturn]] void throw_from_libdw() { throw_out_of_memory(); }

}  // namespace

DwarfImage::DwarfImage(const ElfFile& elf)
    : image_(copied_image(elf)), elf_(elf_memory(image_.bytes().data(), image_.bytes().size()), &elf_end) {
  if (!section(".debug_addr").empty()) rename_dwo_ids(section(".debug_abbrev"));
  begin_dwarf(elf.file().path());
}

DwarfImage::DwarfImage(std::span<const BorrowedSection> sections, const std::filesystem::path& path)
    : image_(image_of_placeholders(sections)),
      elf_(elf_memory(image_.bytes().data(), image_.bytes().size()), &elf_end) {
  for (size_t i = 0; i < sections.size(); ++i) {
    Elf_Scn* section = elf_getscn(elf_.get(), first_content_section + i);
    // Which of the two libdw reads depends on its version.
    for (Elf_Data* data : {elf_getdata(section, nullptr), elf_rawdata(section, nullptr)}) {
      if (data == nullptr) throw Error("DamagedElf", "cannot read the debug information", path);
      data->d_buf = sections[i].bytes.data();
      data->d_size = sections[i].bytes.size();
    }
  }
  begin_dwarf(path);
}

void DwarfImage::begin_dwarf(const std::filesystem::path& path) {
  dwarf_ = {elf_ ? dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr) : nullptr, &dwarf_end};
  if (!dwarf_) throw Error("DamagedElf", "cannot read the debug information", path);
  dwarf_new_oom_handler(dwarf_.get(), throw_from_libdw);  // Its own ends the process.
}

std::span<char> DwarfImage::section(std::string_view name) const {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
    const char* its_name = elf_strptr(elf_.get(), names_section, elf64_getshdr(section)->sh_name);
    if (its_name == nullptr || its_name != name) continue;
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
