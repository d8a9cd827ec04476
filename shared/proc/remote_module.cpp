#include "shared/proc/remote_module.h"

#include <algorithm>

#include "shared/arch/arch.h"
#include "shared/elf/headers.h"

namespace tinyprof::proc {

std::optional<RemoteModule> RemoteModule::at(const RemoteMemory& memory, uint64_t header_address) {
  constexpr unsigned max_segments = 1024;
  const auto header = memory.get<Elf64_Ehdr>(header_address);
  if (!header || !elf::is_native(*header) || header->e_phnum > max_segments) return std::nullopt;
  RemoteModule module(memory, *header);
  module.segments_ = memory.array<Elf64_Phdr>(header_address + header->e_phoff, header->e_phnum);
  const Span linked = elf::linked_extent(module.segments_);
  if (linked.size() == 0) return std::nullopt;
  module.bias_ = header_address - linked.start;
  module.extent_ = {header_address, header_address + linked.size()};
  return module;
}

const Elf64_Phdr* RemoteModule::segment(uint32_t type) const { return elf::find_segment(segments_, type); }

RemoteModule::Variables RemoteModule::variables() const {
  const auto aligned = [&](uint64_t address) { return (bias_ + address) / sizeof(uint64_t) * sizeof(uint64_t); };
  const Elf64_Phdr* read_only = segment(PT_GNU_RELRO);
  const uint64_t lowest = read_only == nullptr ? 0 : read_only->p_vaddr + read_only->p_memsz;
  Variables variables;
  for (const Elf64_Phdr& load : segments_) {
    const uint64_t file_end = load.p_vaddr + load.p_filesz;
    if (load.p_type != PT_LOAD || (load.p_flags & PF_W) == 0 || file_end <= lowest) continue;
    variables = {{aligned(std::max(load.p_vaddr, lowest)), aligned(file_end)},
                 {aligned(file_end), aligned(load.p_vaddr + load.p_memsz)}};
    break;
  }
  return variables;
}

const elf::DynamicTables& RemoteModule::tables() const {
  const Elf64_Phdr* dynamic = segment(PT_DYNAMIC);
  if (!tables_)
    tables_ = elf::read_dynamic(*memory_, dynamic == nullptr ? 0 : bias_ + dynamic->p_vaddr, segments_, bias_);
  return *tables_;
}

std::optional<Elf64_Sym> RemoteModule::definition(std::string_view name) const {
  const uint32_t index =
      elf::find_definition(*memory_, tables(), std::string(name).c_str(), elf::Version::default_only);
  return index == 0 ? std::nullopt : memory_->get<Elf64_Sym>(tables().symbols + index * sizeof(Elf64_Sym));
}

Span RemoteModule::find(std::string_view name) const {
  const auto symbol = definition(name);
  return symbol ? Span{bias_ + symbol->st_value, bias_ + symbol->st_value + symbol->st_size} : Span{};
}

std::vector<Elf64_Rela> RemoteModule::relocations() const {
  std::vector<Elf64_Rela> all;
  for (const Span table : {tables().data_relocations, tables().call_relocations}) {
    const auto entries = memory_->array<Elf64_Rela>(table.start, table.size() / sizeof(Elf64_Rela));
    all.insert(all.end(), entries.begin(), entries.end());
  }
  return all;
}

// In pieces, so that little of the file is brought into the process.
uint64_t RemoteModule::find_code(std::string_view bytes) const {
  constexpr uint64_t piece_size = 32 << 10;
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    for (uint64_t offset = 0; offset < segment.p_filesz; offset += piece_size) {
      const uint64_t start = bias_ + segment.p_vaddr + offset;
      const auto piece = memory_->array<char>(start, std::min(piece_size + bytes.size(), segment.p_filesz - offset));
      const size_t found = std::string_view(piece.data(), piece.size()).find(bytes);
      if (found != std::string_view::npos) return start + found;
    }
  }
  return 0;
}

}  // namespace tinyprof::proc
