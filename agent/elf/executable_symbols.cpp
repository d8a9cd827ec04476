#include "agent/elf/executable_symbols.h"

#include <sys/stat.h>

namespace tinyprof::agent {
namespace {

// The kernel lets nobody shorten a file that is running.
Range map_running_file() {
  const long fd = guarded_syscall<Syscall::open_to_read>("/proc/self/exe");
  if (fd < 0) return {};
  struct stat status{};
  const long start = guarded_syscall<Syscall::stat_file>(fd, &status) == 0
                         ? guarded_syscall<Syscall::map_file>(status.st_size, fd)
                         : -1;
  guarded_syscall<Syscall::close>(fd);
  return failed(start) ? Range{} : Range{static_cast<uint64_t>(start), static_cast<uint64_t>(status.st_size)};
}

}  // namespace

// Empty unless they lie within the file.
template <class Item>
std::span<const Item> ExecutableSymbols::items_at(uint64_t offset, uint64_t bytes) const {
  if (offset > file_.size || bytes > file_.size - offset || offset % alignof(Item) != 0) return {};
  return {reinterpret_cast<const Item*>(file_.start + offset), bytes / sizeof(Item)};
}

ExecutableSymbols::ExecutableSymbols() : file_(map_running_file()) {
  const auto header = items_at<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr));
  if (header.empty()) return;
  sections_ = items_at<Elf64_Shdr>(header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  const auto strings_in = [this](uint32_t section) {
    return section < sections_.size() ? items_at<char>(sections_[section].sh_offset, sections_[section].sh_size)
                                      : std::span<const char>();
  };
  section_names_ = strings_in(header[0].e_shstrndx);
  for (const Elf64_Shdr& section : sections_) {
    if (section.sh_type != SHT_SYMTAB) continue;
    strings_ = strings_in(section.sh_link);
    symbols_ = items_at<Elf64_Sym>(section.sh_offset, section.sh_size);
    return;
  }
}

bool ExecutableSymbols::has_section(const char* name) const {
  if (section_names_.empty() || section_names_.back() != '\0') return false;
  for (const Elf64_Shdr& section : sections_) {
    if (section.sh_name < section_names_.size() && equal(&section_names_[section.sh_name], name)) return true;
  }
  return false;
}

ExecutableSymbols::~ExecutableSymbols() {
  if (file_.size != 0) guarded_syscall<Syscall::unmap>(file_.start, file_.size);
}

}  // namespace tinyprof::agent
