#include "agent/elf/executable_symbols.h"

#include <sys/stat.h>

namespace tinyprof::agent {
namespace {

// The kernel lets nobody shorten a file that is running.
Range map_running_file() {
  const long fd = guarded_syscall<Syscall::open_to_read>("/proc/self/exe");
  if (fd < 0) return {};
  struct stat status {};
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
  const auto sections = items_at<Elf64_Shdr>(header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_SYMTAB || section.sh_link >= sections.size()) continue;
    strings_ = items_at<char>(sections[section.sh_link].sh_offset, sections[section.sh_link].sh_size);
    symbols_ = items_at<Elf64_Sym>(section.sh_offset, section.sh_size);
    return;
  }
}

ExecutableSymbols::~ExecutableSymbols() {
  if (file_.size != 0) guarded_syscall<Syscall::unmap>(file_.start, file_.size);
}

}  // namespace tinyprof::agent
