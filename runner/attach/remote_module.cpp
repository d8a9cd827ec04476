#include "runner/attach/remote_module.h"

#include <libelf.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "shared/channel/x86_64/syscall.h"

namespace tinyprof::runner::attach {

std::optional<RemoteModule> RemoteModule::at(const RemoteMemory& memory, uint64_t header_address) {
  const auto header = memory.get<Elf64_Ehdr>(header_address);
  if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64) {
    return std::nullopt;
  }
  RemoteModule module(memory, *header);
  module.segments_ = memory.array<Elf64_Phdr>(header_address + header->e_phoff, header->e_phnum);
  const Elf64_Phdr* first = module.segment(PT_LOAD);
  if (first == nullptr) return std::nullopt;
  module.bias_ = header_address - channel::page_floor(first->p_vaddr);
  for (const Elf64_Phdr& segment : module.segments_) {
    const uint64_t start = module.bias_ + segment.p_vaddr;
    if (segment.p_type == PT_LOAD) module.extent_ = {header_address, start + segment.p_memsz - header_address};
    if (segment.p_type == PT_DYNAMIC)
      module.dynamic_ = memory.array<Elf64_Dyn>(start, segment.p_memsz / sizeof(Elf64_Dyn));
  }
  return module;
}

const Elf64_Phdr* RemoteModule::segment(uint32_t type) const {
  const auto found = std::ranges::find(segments_, type, &Elf64_Phdr::p_type);
  return found == segments_.end() ? nullptr : &*found;
}

uint64_t RemoteModule::dynamic_value(int64_t tag) const {
  const auto found = std::ranges::find(dynamic_, tag, &Elf64_Dyn::d_tag);
  return found == dynamic_.end() ? 0 : found->d_un.d_val;
}

// The loader has added the bias to some of these, if the section is writable.
uint64_t RemoteModule::dynamic_address(int64_t tag) const {
  const uint64_t value = dynamic_value(tag);
  return value != 0 && value < bias_ ? value + bias_ : value;
}

std::optional<Elf64_Sym> RemoteModule::definition_at(uint32_t index, std::string_view name) const {
  constexpr uint16_t hidden_version = 0x8000;
  const auto symbol = memory_->get<Elf64_Sym>(dynamic_address(DT_SYMTAB) + index * sizeof(Elf64_Sym));
  if (!symbol || symbol->st_shndx == SHN_UNDEF || memory_->text(dynamic_address(DT_STRTAB) + symbol->st_name) != name) {
    return std::nullopt;
  }
  const uint64_t versions = dynamic_address(DT_VERSYM);
  const uint16_t version = versions == 0 ? 0 : memory_->get<uint16_t>(versions + 2ULL * index).value_or(0);
  return (version & hidden_version) == 0 ? symbol : std::nullopt;
}

std::optional<Elf64_Sym> RemoteModule::definition(std::string_view name) const {
  constexpr unsigned longest_chain = 4096;  // The process may have overwritten its tables.
  const uint64_t gnu_table = dynamic_address(DT_GNU_HASH);
  const uint64_t table = gnu_table != 0 ? gnu_table : dynamic_address(DT_HASH);
  const auto head = memory_->get<std::array<uint32_t, 3>>(table);
  if (table == 0 || !head || head->front() == 0) return std::nullopt;
  const auto [bucket_count, first_symbol, bloom_words] = *head;
  const auto entry = [&](uint64_t index) { return memory_->get<uint32_t>(table + 4 * index).value_or(0); };

  const std::string terminated(name);
  const uint32_t hash = gnu_table != 0 ? elf_gnu_hash(terminated.c_str()) : elf_hash(terminated.c_str());
  const uint64_t buckets = gnu_table != 0 ? 4 + 2ULL * bloom_words : 2;
  const uint64_t chains = buckets + bucket_count - (gnu_table != 0 ? first_symbol : 0);
  uint32_t index = entry(buckets + hash % bucket_count);
  for (unsigned steps = 0; index != 0 && steps < longest_chain; ++steps) {
    const uint32_t link = entry(chains + index);
    if (gnu_table == 0 || (link | 1) == (hash | 1)) {
      if (const auto symbol = definition_at(index, name)) return symbol;
    }
    index = gnu_table == 0 ? link : (link & 1) != 0 ? 0 : index + 1;
  }
  return std::nullopt;
}

Span RemoteModule::find(std::string_view name) const {
  const auto symbol = definition(name);
  return symbol ? Span{bias_ + symbol->st_value, symbol->st_size} : Span{};
}

std::vector<Elf64_Rela> RemoteModule::relocations() const {
  auto all = memory_->array<Elf64_Rela>(dynamic_address(DT_RELA), dynamic_value(DT_RELASZ) / sizeof(Elf64_Rela));
  const auto calls =
      memory_->array<Elf64_Rela>(dynamic_address(DT_JMPREL), dynamic_value(DT_PLTRELSZ) / sizeof(Elf64_Rela));
  all.insert(all.end(), calls.begin(), calls.end());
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

}  // namespace tinyprof::runner::attach
