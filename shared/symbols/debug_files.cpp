#include "shared/symbols/debug_files.h"

#include <elf.h>
#include <libdeflate.h>

#include <algorithm>
#include <utility>

#include "shared/base/error.h"
#include "shared/symbols/dwarf/debug_paths.h"

namespace tinyprof::symbols {
namespace {

namespace fs = std::filesystem;

bool is_build_id(const std::string& text) {
  return text.size() > 2 && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

fs::path in_tree(const fs::path& folder, const std::string& build_id) {
  return folder / ".build-id" / build_id.substr(0, 2) / (build_id.substr(2) + ".debug");
}

uint32_t crc_of(const ElfFile& elf) {
  uint32_t crc = 0;
  elf.file().read_pieces([&](std::string_view piece) { crc = libdeflate_crc32(crc, piece.data(), piece.size()); });
  return crc;
}

void for_each_elf_file(const std::vector<fs::path>& folders, const std::function<void(const ElfFile&)>& visit) {
  const auto add = [&](const fs::path& path) {
    if (const auto elf = try_open_elf(path)) visit(*elf);
  };
  for (const fs::path& folder : folders) {
    add(folder);
    std::error_code error;
    fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
    for (; !error && entry != fs::end(entry); entry.increment(error)) add(entry->path());
  }
}

}  // namespace

Checksums checksums_of(const ElfFile& elf) {
  Checksums checksums{.debug_link = elf.debug_link().value_or(DebugLink()).crc};
  std::vector<char> buffer(size_t{256} << 10);
  for (const Section& section : elf.sections()) {
    if (section.type != SHT_PROGBITS || section.address == 0) continue;
    checksums.code = libdeflate_crc32(checksums.code, &section.address, sizeof section.address);
    for (uint64_t done = 0; done < section.stored_size; done += buffer.size()) {
      const std::span piece(buffer.data(), std::min<uint64_t>(buffer.size(), section.stored_size - done));
      elf.file().read(section.offset + done, piece);
      checksums.code = libdeflate_crc32(checksums.code, piece.data(), piece.size());
    }
  }
  elf.file().check_unchanged();
  return checksums;
}

DebugFiles::DebugFiles(std::vector<fs::path> folders, bool debuginfod, fs::path name_cache)
    : folders_(std::move(folders)), debuginfod_(debuginfod), name_cache_(std::move(name_cache)) {
  for (const fs::path& folder : folders_) {
    if (access(folder.c_str(), R_OK) != 0) throw_errno("FileUnreadable", "cannot search for debug files", folder);
  }
  auto split = std::make_shared<SplitFileList>();
  for_each_elf_file(folders_, [&](const ElfFile& elf) {
    const fs::path& path = elf.file().path();
    if (elf.find(".debug_cu_index") != nullptr) {
      split->packages.push_back(path);
    } else if (elf.find(".debug_info.dwo") != nullptr && elf.id().empty()) {
      split->objects.emplace(path.filename(), path);
    } else {
      in_folders_.emplace(elf.id(), path);
    }
  });
  split_files_ = std::move(split);
  if (debuginfod) require_debuginfod();
}

std::unique_ptr<ElfFile> DebugFiles::by_build_id(const std::string& build_id) {
  return best_of(local_candidates(build_id), build_id);
}

std::unique_ptr<ElfFile> DebugFiles::by_checksums(const Checksums& wanted) {
  std::unique_ptr<ElfFile> symbols_only;
  for (auto [file, end] = in_folders_.equal_range(""); file != end; ++file) {
    std::unique_ptr<ElfFile> elf = try_open_elf(file->second);
    if (!elf || (!elf->has_dwarf() && elf->find(".symtab") == nullptr)) continue;
    const bool matches = (wanted.code != 0 && checksums_of(*elf).code == wanted.code) ||
                         (wanted.debug_link != 0 && crc_of(*elf) == wanted.debug_link);
    if (!matches) continue;
    if (elf->has_dwarf()) return elf;
    symbols_only = std::move(elf);
  }
  return symbols_only;
}

std::unique_ptr<ElfFile> DebugFiles::for_module(const ElfFile& elf, const fs::path& path, const fs::path& root) {
  const std::string& build_id = elf.build_id();
  std::vector<fs::path> candidates = local_candidates(build_id);
  if (!root.empty() && is_build_id(build_id)) candidates.push_back(in_tree(under(root, system_debug_folder), build_id));

  const std::optional<DebugLink>& link = elf.debug_link();
  if (build_id.empty() && in_folders_.contains("")) {
    if (auto debug = by_checksums(checksums_of(elf))) return debug;
  }
  if (!link) return best_of(candidates, build_id);
  std::vector<fs::path> places = folders_;
  for (const fs::path& folder : {path.parent_path(), real_folder_of(path)}) {
    for (const fs::path& place : {folder, folder / ".debug", under(system_debug_folder, folder)}) {
      places.push_back(place);
      if (!root.empty()) places.push_back(under(root, place));
    }
  }
  for (const fs::path& place : places) candidates.push_back(place / link->name);
  if (!build_id.empty()) return best_of(candidates, build_id);

  for (const fs::path& candidate : candidates) {
    if (auto debug = try_open_elf(candidate); debug && crc_of(*debug) == link->crc) return debug;
  }
  return nullptr;
}

std::unique_ptr<ElfFile> DebugFiles::supplement_of(const ElfFile& elf, const fs::path& path, const fs::path& root) {
  const std::optional<SupplementLink>& link = elf.supplement_link();
  if (!link) return nullptr;
  std::vector<fs::path> candidates = local_candidates(link->id);
  for (const fs::path& folder : {real_folder_of(path), path.parent_path()}) {
    for (const fs::path& place : {folder / link->path, folder / fs::path(link->path).filename()}) {
      candidates.push_back(place);
      if (!root.empty()) candidates.push_back(under(root, place));
    }
  }
  if (!root.empty() && is_build_id(link->id)) candidates.push_back(in_tree(under(root, system_debug_folder), link->id));
  // One that holds only strings has neither DWARF entries nor symbols.
  for (const fs::path& candidate : candidates) {
    if (auto supplement = try_open_elf(candidate); supplement && supplement->id() == link->id) {
      return supplement;
    }
  }
  auto fetched = debuginfod_ && is_build_id(link->id) ? try_open_elf(fetch_debug_file(link->id)) : nullptr;
  return fetched && fetched->id() == link->id ? std::move(fetched) : nullptr;
}

std::vector<fs::path> DebugFiles::local_candidates(const std::string& build_id) {
  if (!is_build_id(build_id)) return {};
  std::vector<fs::path> candidates;
  for (auto [file, end] = in_folders_.equal_range(build_id); file != end; ++file) candidates.push_back(file->second);
  candidates.push_back(in_tree(system_debug_folder, build_id));
  return candidates;
}

std::unique_ptr<ElfFile> DebugFiles::best_of(const std::vector<fs::path>& candidates, const std::string& build_id) {
  if (!is_build_id(build_id)) return nullptr;
  std::unique_ptr<ElfFile> symbols_only;
  for (const fs::path& candidate : candidates) {
    std::unique_ptr<ElfFile> elf = try_open_elf(candidate);
    if (!elf || elf->build_id() != build_id) continue;
    if (elf->has_dwarf()) return elf;
    if (elf->find(".symtab") != nullptr) symbols_only = std::move(elf);
  }
  if (debuginfod_) {
    if (auto elf = try_open_elf(fetch_debug_file(build_id)); elf && elf->build_id() == build_id) return elf;
  }
  return symbols_only;
}

}  // namespace tinyprof::symbols
