#include "shared/symbols/split_files.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <string>
#include <string_view>
#include <utility>

#include "shared/base/error.h"
#include "shared/symbols/dwarf/section_reader.h"
#include "shared/symbols/elf_file.h"

namespace tinyprof::symbols {
namespace {

// .debug_cu_index, as in section 7.3.5 of DWARF 5. GNU's version 2, for DWARF 4, has the same layout.
class PackageIndex {
 public:
  // DW_SECT_*. Version 2 has macros in the last, but a DWARF 4 unit never reads range lists.
  enum Column : uint8_t { info = 1, abbrev = 3, line = 4, str_offsets = 6, rnglists = 8 };

  explicit PackageIndex(std::span<char> bytes) {
    SectionReader reader(bytes);
    const uint64_t version = reader.fixed(4);
    columns_ = reader.fixed(4);
    const uint64_t rows = reader.fixed(4);
    const uint64_t slots = reader.fixed(4);
    if ((version != 2 && version != 5) || columns_ > max_columns) return;
    SectionReader ids(reader.take(slots * 8));
    SectionReader row_numbers(reader.take(slots * 4));
    offsets_ = reader.take((rows + 1) * columns_ * 4);  // Row 0 says which section each column is for.
    sizes_ = reader.take(rows * columns_ * 4);
    while (!row_numbers.at_end()) {
      const uint64_t id = ids.fixed(8);
      if (const uint64_t row = row_numbers.fixed(4); row != 0) rows_.emplace_back(id, row);
    }
    std::ranges::sort(rows_);
  }

  // 0 if there is no such unit.
  [[nodiscard]] uint64_t row_of(uint64_t id) const {
    const auto found = std::ranges::lower_bound(rows_, std::pair(id, uint64_t{0}));
    return found != rows_.end() && found->first == id ? found->second : 0;
  }

  // Its offset and size.
  [[nodiscard]] std::pair<uint64_t, uint64_t> contribution(uint64_t row, Column section) const {
    for (uint64_t column = 0; column < columns_; ++column) {
      if (cell(offsets_, 0, column) == section) return {cell(offsets_, row, column), cell(sizes_, row - 1, column)};
    }
    return {};
  }

 private:
  static constexpr uint64_t max_columns = 64;

  [[nodiscard]] uint64_t cell(std::span<char> table, uint64_t row, uint64_t column) const {
    SectionReader reader(table);
    reader.take((row * columns_ + column) * 4);
    return reader.fixed(4);
  }

  uint64_t columns_ = 0;
  std::span<char> offsets_;
  std::span<char> sizes_;
  std::vector<std::pair<uint64_t, uint64_t>> rows_;  // By id.
};

}  // namespace

// A .dwo file is copied at once and closed. A package may be of gigabytes, so its units are read as they are needed.
class SplitFiles::File {
 public:
  File(std::unique_ptr<ElfFile> elf, std::atomic<uint64_t>& copied_bytes)
      : elf_(std::move(elf)), copied_bytes_(copied_bytes) {
    if (elf_->find(".debug_cu_index") != nullptr) {
      index_.emplace(whole(".debug_cu_index"));
      return;
    }
    object_ = {.info = whole(".debug_info.dwo"),
               .types = whole(".debug_types.dwo"),
               .abbrev = whole(".debug_abbrev.dwo"),
               .line = whole(".debug_line.dwo"),
               .str = whole(".debug_str.dwo"),
               .str_offsets = whole(".debug_str_offsets.dwo"),
               .rnglists = whole(".debug_rnglists.dwo")};
    elf_->file().check_unchanged();
    elf_.reset();
  }

  // Of a .dwo file, whatever the id. Throws Error.
  std::optional<SplitSections> sections_for(uint64_t id) {
    if (!index_) return object_;
    const uint64_t row = index_->row_of(id);
    if (row == 0) return std::nullopt;
    const auto of = [&](std::string_view name, PackageIndex::Column column) {
      const auto [offset, size] = index_->contribution(row, column);
      return part(name, offset, size);
    };
    const SplitSections sections{.info = of(".debug_info.dwo", PackageIndex::info),
                                 .types = {},
                                 .abbrev = of(".debug_abbrev.dwo", PackageIndex::abbrev),
                                 .line = of(".debug_line.dwo", PackageIndex::line),
                                 .str = whole(".debug_str.dwo"),
                                 .str_offsets = of(".debug_str_offsets.dwo", PackageIndex::str_offsets),
                                 .rnglists = of(".debug_rnglists.dwo", PackageIndex::rnglists)};
    elf_->file().check_unchanged();
    return sections;
  }

 private:
  // Zeros follow, as libdw may read a little past the end of a damaged section.
  std::span<char> allocate(uint64_t size) {
    constexpr uint64_t padding = 32;
    copied_bytes_ += size;
    return std::span(copies_.emplace_back(size + padding)).first(size);
  }

  // GCC gives each type unit a section of its own. Those of one name are joined, as a linker would do.
  std::span<char> whole(std::string_view name) {
    if (const auto known = whole_.find(name); known != whole_.end()) return known->second;
    std::vector<const Section*> pieces;
    uint64_t size = 0;
    uint64_t stored_size = 0;
    for (const Section& section : elf_->sections()) {
      if (section.name != name || section.type == SHT_NOBITS) continue;
      pieces.push_back(&section);
      size += section.size;
      stored_size += section.stored_size;
    }
    if (stored_size > elf_->file().version().size || size / max_compression_ratio > elf_->file().version().size) fail();
    const std::span<char> bytes = allocate(size);
    SectionReader rest(bytes);
    for (const Section* piece : pieces) elf_->read(*piece, rest.take(piece->size));
    return whole_[name] = bytes;
  }

  std::span<char> part(std::string_view name, uint64_t offset, uint64_t size) {
    const Section* section = elf_->find(name);
    if (section == nullptr || size == 0) return {};
    if (offset + size > section->size) fail();
    // The parts of a damaged package may overlap, and would then add up to far more than the file.
    parts_bytes_ += size;
    if (section->compression != 0 || parts_bytes_ > elf_->file().version().size)
      return whole(name).subspan(offset, size);
    const std::span<char> bytes = allocate(size);
    elf_->file().read(section->offset + offset, bytes);
    return bytes;
  }

  [[noreturn]] void fail() const { throw Error("DamagedElf", "the split DWARF is damaged", elf_->file().path()); }

  std::unique_ptr<ElfFile> elf_;
  std::atomic<uint64_t>& copied_bytes_;
  std::list<std::vector<char>> copies_;
  std::map<std::string_view, std::span<char>> whole_;  // By name, which is a literal.
  uint64_t parts_bytes_ = 0;
  std::optional<PackageIndex> index_;
  SplitSections object_;
};

SplitFiles::SplitFiles(SplitPlaces places, std::atomic<uint64_t>& copied_bytes)
    : places_(std::move(places)), copied_bytes_(copied_bytes) {}
SplitFiles::SplitFiles(SplitFiles&&) noexcept = default;
SplitFiles::~SplitFiles() = default;

SplitFiles::File* SplitFiles::open(const std::filesystem::path& path) {
  // Most guesses are wrong, and this is quicker than an exception.
  std::unique_ptr<ElfFile> elf = access(path.c_str(), R_OK) == 0 ? try_open_elf(path) : nullptr;
  if (!elf) return nullptr;
  const auto [entry, is_new] = files_.try_emplace(elf->file().version());
  try {
    if (is_new) entry->second = std::make_unique<File>(std::move(elf), copied_bytes_);
  } catch (const Error&) {
    return nullptr;
  }
  return entry->second.get();
}

void SplitFiles::find(uint64_t id, const std::filesystem::path& folder, const std::filesystem::path& name,
                      const std::function<bool(const SplitSections&)>& accept) {
  const auto has_unit = [&](File* file) {
    try {
      const std::optional<SplitSections> sections = file != nullptr ? file->sections_for(id) : std::nullopt;
      return sections && accept(*sections);
    } catch (const Error&) {
      return false;
    }
  };
  if (!packages_) {
    packages_.emplace();
    for (const std::filesystem::path& path : places_.packages()) packages_->push_back(open(path));
  }
  if (std::ranges::any_of(*packages_, has_unit)) return;
  for (const std::filesystem::path& path : places_.objects(folder, name)) {
    if (has_unit(open(path))) return;
  }
}

}  // namespace tinyprof::symbols
