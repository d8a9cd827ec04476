#include "shared/symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fmt/ranges.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <zstd.h>

#include <algorithm>

#include "shared/base/error.h"
#include "shared/base/out_of_memory.h"

namespace tinyprof::symbols {
namespace {

constexpr uint32_t compressed_with_zstd = 2;  // ELFCOMPRESS_ZSTD, which older headers lack.
constexpr size_t huge_page = size_t{2} << 20;
constexpr uint64_t max_compression_ratio = 1000;

std::string hex(const void* bytes, size_t size) {
  return fmt::format("{:02x}", fmt::join(std::span(static_cast<const uint8_t*>(bytes), size), ""));
}

// A section that is absent or does not fit in the file comes back as SHT_NOBITS.
Section describe(const Elf64_Shdr& header, const char* name, const HeldFile& file) {
  Section section{
      name != nullptr ? name : "", header.sh_type, header.sh_link, header.sh_offset, header.sh_size, header.sh_size};
  if ((header.sh_flags & SHF_ALLOC) != 0) section.address = header.sh_addr;
  const uint64_t file_size = file.version().size;
  if (section.offset > file_size || section.size > file_size - section.offset) section.type = SHT_NOBITS;
  Elf64_Chdr compressed{};
  if (section.type != SHT_NOBITS && (header.sh_flags & SHF_COMPRESSED) != 0 && section.size >= sizeof compressed) {
    file.read(section.offset, {reinterpret_cast<char*>(&compressed), sizeof compressed});
    section.offset += sizeof compressed;
    section.stored_size -= sizeof compressed;
    section.size = compressed.ch_size;
    section.compression = compressed.ch_type;
    if (section.size / max_compression_ratio > file_size) section.type = SHT_NOBITS;
  }
  return section;
}

// libdeflate is three times as fast as the zlib that libelf would use, and a C library's DWARF is in every recording.
bool inflate(std::span<const char> from, std::span<char> to) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), &libdeflate_free_decompressor);
  if (!inflater) throw_out_of_memory();
  return libdeflate_zlib_decompress(inflater.get(), from.data(), from.size(), to.data(), to.size(), nullptr) ==
         LIBDEFLATE_SUCCESS;
}

}  // namespace

Buffer::Buffer(size_t size) {
  if (size == 0) return;
  // Small pages would cost more to bring in than to fill. The slack lets the first huge page begin at its boundary.
  const bool huge = size >= huge_page / 4;
  size_t mapped = huge ? size + 2 * huge_page : size;
  void* mapping = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw_out_of_memory();
  mapping_ = {mapping, Release{mapped}};
  if (huge) madvise(mapping, mapped, MADV_HUGEPAGE);
  bytes_ = {static_cast<char*>(std::align(huge ? huge_page : 1, size, mapping, mapped)), size};
  madvise(bytes_.data(), size, MADV_POPULATE_WRITE);  // Cheaper than a fault for each page.
}

void Buffer::Release::operator()(void* data) const { munmap(data, size); }

ElfFile::ElfFile(const std::filesystem::path& path) : file_(path) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(file_.descriptor(), ELF_C_READ, nullptr), &elf_end);
  const Elf64_Ehdr* header = elf64_getehdr(elf.get());
  size_t names = 0;
  if (header == nullptr || header->e_ident[EI_DATA] != ELFDATA2LSB || elf_getshdrstrndx(elf.get(), &names) != 0) {
    throw Error("NotElf", "not a 64-bit ELF file", path);
  }

  sections_.emplace_back();  // So that a section's `link` is an index here too.
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    const Elf64_Shdr* entry = elf64_getshdr(section);
    if (entry == nullptr) throw Error("NotElf", "the section headers are damaged", path);
    sections_.push_back(describe(*entry, elf_strptr(elf.get(), names, entry->sh_name), file_));
  }

  const void* id = nullptr;
  if (const ssize_t size = dwelf_elf_gnu_build_id(elf.get(), &id); size > 0) build_id_ = hex(id, size);
  GElf_Word crc = 0;
  if (const char* name = dwelf_elf_gnu_debuglink(elf.get(), &crc)) debug_link_ = DebugLink{name, crc};
  if (const Section* section = find(".gnu_debugaltlink")) {
    const Buffer content = read(*section);
    const std::string_view link(content.bytes().data(), content.bytes().size());
    if (const size_t end = link.find('\0'); end != std::string_view::npos) {
      supplement_link_ = {std::string(link.substr(0, end)), hex(link.data() + end + 1, link.size() - end - 1)};
    }
  }
}

const Section* ElfFile::find(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() || found->type == SHT_NOBITS ? nullptr : &*found;
}

void ElfFile::read(const Section& section, std::span<char> into) const {
  if (section.compression == 0) return file_.read(section.offset, into);
  const Buffer buffer(section.stored_size);
  const std::span<char> stored = buffer.bytes();
  file_.read(section.offset, stored);
  const bool whole = section.compression == compressed_with_zstd
                         ? ZSTD_decompress(into.data(), into.size(), stored.data(), stored.size()) == into.size()
                         : inflate(stored, into);
  if (!whole) throw Error("DamagedElf", "cannot decompress " + section.name, file_.path());
}

Buffer ElfFile::read(const Section& section) const {
  Buffer buffer(section.type == SHT_NOBITS ? 0 : section.size);
  read(section, buffer.bytes());
  return buffer;
}

std::unique_ptr<ElfFile> try_open_elf(const std::filesystem::path& path) {
  try {
    return std::make_unique<ElfFile>(path);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace tinyprof::symbols
