#include "shared/symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <endian.h>
#include <fmt/ranges.h>
#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zstd.h>

#include <algorithm>
#include <array>

#include "shared/base/error.h"
#include "shared/base/out_of_memory.h"
#include "shared/symbols/dwarf/section_reader.h"

namespace tinyprof::symbols {
namespace {

constexpr uint32_t compressed_with_zstd = 2;  // ELFCOMPRESS_ZSTD, which older headers lack.
constexpr size_t huge_page = size_t{2} << 20;
constexpr uint64_t max_mini_debug_info_bytes = uint64_t{256} << 20;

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
  } else if (section.type != SHT_NOBITS && section.name.starts_with(".zdebug_")) {
    // GNU's older form begins with "ZLIB" and the size, big-endian.
    std::array<char, 12> start{};
    if (section.size < start.size()) return section;
    file.read(section.offset, start);
    section.name.erase(1, 1);
    section.offset += start.size();
    section.stored_size -= start.size();
    section.size = be64toh(SectionReader(std::span(start).subspan(4)).fixed(8));
    section.compression = ELFCOMPRESS_ZLIB;
  }
  if (section.size / max_compression_ratio > file_size) section.type = SHT_NOBITS;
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

// Empty if the data is damaged, or is more than `limit` bytes once decompressed.
std::string decompress_xz(std::span<const char> from, uint64_t limit) {
  constexpr uint64_t max_decoder_bytes = uint64_t{128} << 20;  // xz -9 needs 65 MiB.
  lzma_stream stream{};
  const std::unique_ptr<lzma_stream, decltype(&lzma_end)> owner(&stream, &lzma_end);
  lzma_ret status = lzma_stream_decoder(&stream, max_decoder_bytes, 0);
  stream.next_in = reinterpret_cast<const uint8_t*>(from.data());
  stream.avail_in = from.size();
  std::string content;
  while (status == LZMA_OK && stream.total_out < limit) {
    content.resize(std::min(limit, stream.total_out + (64 << 10)));
    stream.next_out = reinterpret_cast<uint8_t*>(&content[stream.total_out]);
    stream.avail_out = content.size() - stream.total_out;
    status = lzma_code(&stream, LZMA_FINISH);
  }
  content.resize(status == LZMA_STREAM_END ? stream.total_out : 0);
  return content;
}

std::unique_ptr<Elf, decltype(&elf_end)> open_with_libelf(HeldFile& file) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  const std::span<char> content = file.embedded_content();
  return {
      content.empty() ? elf_begin(file.descriptor(), ELF_C_READ, nullptr) : elf_memory(content.data(), content.size()),
      &elf_end};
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

ElfFile::ElfFile(const std::filesystem::path& path) : file_(path) { read_headers(open_with_libelf(file_).get()); }

ElfFile::ElfFile(std::string content, const std::filesystem::path& within) : file_(std::move(content), within) {
  read_headers(open_with_libelf(file_).get());
}

void ElfFile::read_headers(Elf* elf) {
  const std::filesystem::path& path = file_.path();
  const Elf64_Ehdr* header = elf64_getehdr(elf);
  size_t names = 0;
  if (header == nullptr || header->e_ident[EI_DATA] != ELFDATA2LSB || elf_getshdrstrndx(elf, &names) != 0) {
    throw Error("NotElf", "not a 64-bit ELF file", path);
  }

  sections_.emplace_back();  // So that a section's `link` is an index here too.
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    const Elf64_Shdr* entry = elf64_getshdr(section);
    if (entry == nullptr) throw Error("NotElf", "the section headers are damaged", path);
    sections_.push_back(describe(*entry, elf_strptr(elf, names, entry->sh_name), file_));
  }

  const void* id = nullptr;
  if (const ssize_t size = dwelf_elf_gnu_build_id(elf, &id); size > 0) build_id_ = hex(id, size);
  GElf_Word crc = 0;
  if (const char* name = dwelf_elf_gnu_debuglink(elf, &crc)) debug_link_ = DebugLink{name, crc};
  read_supplement_link();
}

// .debug_sup is in section 7.3.6 of DWARF 5. Both the file that refers and the one that is referred to have it.
void ElfFile::read_supplement_link() {
  const Section* gnu = find(".gnu_debugaltlink");
  const Section* section = gnu != nullptr ? gnu : find(".debug_sup");
  if (section == nullptr) return;
  const Buffer content = read(*section);
  SectionReader link(content.bytes());
  if (gnu == nullptr) link.take(2);  // The version.
  const bool is_supplement = gnu == nullptr && link.byte() != 0;
  const std::string path(link.string());
  const std::span<char> id = link.take(gnu != nullptr ? UINT64_MAX : link.leb128());
  if (is_supplement) {
    supplement_id_ = hex(id.data(), id.size());
  } else if (!id.empty()) {
    supplement_link_ = {path, hex(id.data(), id.size())};
  }
}

const ElfFile* ElfFile::mini_debug_info() const {
  std::call_once(decompressed_, [&] {
    const Section* section = find(".gnu_debugdata");
    if (section == nullptr || find(".symtab") != nullptr) return;
    try {
      const uint64_t limit = std::min(max_mini_debug_info_bytes, section->stored_size * max_compression_ratio);
      auto embedded = std::make_unique<ElfFile>(decompress_xz(read(*section).bytes(), limit), file_.path());
      file_.check_unchanged();
      if (embedded->find(".symtab") != nullptr) mini_debug_info_ = std::move(embedded);
    } catch (const Error&) {
      return;
    }
  });
  return mini_debug_info_.get();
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

std::vector<SymbolSection> symbol_tables_of(const ElfFile& elf) {
  std::vector<SymbolSection> tables;
  const auto add = [&](const ElfFile& file, std::string_view name) {
    const Section* table = file.find(name);
    if (table != nullptr && table->link < file.sections().size()) tables.push_back({&file, table});
  };
  add(elf, elf.find(".symtab") != nullptr ? ".symtab" : ".dynsym");
  if (const ElfFile* embedded = elf.mini_debug_info()) add(*embedded, ".symtab");
  return tables;
}

std::unique_ptr<ElfFile> try_open_elf(const std::filesystem::path& path) {
  try {
    return std::make_unique<ElfFile>(path);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace tinyprof::symbols
