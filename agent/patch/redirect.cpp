#include "agent/patch/redirect.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "agent/base/seccomp.h"

namespace tinyprof::agent {
namespace {

// Nearly every address is far from all the functions, so it is ruled out first by their bounds.
class RedirectionIndex {
 public:
  explicit RedirectionIndex(std::span<const Redirection> redirections) : redirections_(redirections) {
    for (const Redirection& redirection : redirections) {
      low_ = std::min(low_, redirection.from);
      high_ = std::max(high_, redirection.from);
    }
  }

  // 0 if the address stays as it is.
  uint64_t operator()(uint64_t address) const {
    if (address < low_ || address > high_) return 0;
    for (const Redirection& redirection : redirections_) {
      if (redirection.from == address) return redirection.to;
    }
    return 0;
  }

 private:
  std::span<const Redirection> redirections_;
  uint64_t low_ = ~0ULL;
  uint64_t high_ = 0;
};

Syscall call_to_protect(int protection) {
  if ((protection & PROT_EXEC) != 0)
    return (protection & PROT_WRITE) != 0 ? Syscall::unprotect_code : Syscall::protect_code;
  return (protection & PROT_WRITE) != 0 ? Syscall::protect_data : Syscall::protect_constants;
}

bool protect(Range pages, int protection) {
  return syscalls::syscall_unless_forbidden(call_to_protect(protection),
                                            {pages.start, pages.size, static_cast<uint64_t>(protection)}) == 0;
}

// Only if the protection can be put back.
bool make_writable(Range pages, int protection) {
  return may_call(call_to_protect(protection)) && protect(pages, protection | PROT_WRITE);
}

}  // namespace

bool overwrite(const ElfImage& module, void* address, const void* bytes, uint64_t size) {
  const auto start = reinterpret_cast<uint64_t>(address);
  return Overwriter().write(module.protection_at(start), start, bytes, size);
}

void Overwriter::close() {
  if (open_.size != 0) protect(open_, protection_);
  open_ = {};
}

bool Overwriter::write(int protection, uint64_t start, const void* bytes, uint64_t size) {
  const auto is_writable = [&] {
    return (protection & PROT_WRITE) != 0 || (open_.contains(start) && open_.contains(start + size - 1));
  };
  if (protection != PROT_NONE && !is_writable()) {
    close();
    const Range pages{arch::page_floor(start), arch::page_ceil(start + size) - arch::page_floor(start)};
    if (make_writable(pages, protection)) open_ = pages;
    protection_ = protection;
  }
  if (is_writable()) {
    memcpy(reinterpret_cast<void*>(start), bytes, size);
    return true;
  }
  // A policy against writable code still lets a process write to itself as a debugger does.
  const long memory = guarded_syscall<Syscall::open_to_write>("/proc/self/mem");
  if (memory < 0) return false;
  const long written = guarded_syscall<Syscall::write_at>(memory, bytes, size, start);
  guarded_syscall<Syscall::close>(memory);
  return written == static_cast<long>(size);
}

void redirect_symbols(const ElfImage& module, std::span<const Redirection> redirections) {
  const RedirectionIndex target_of(redirections);
  const std::span<Elf64_Sym> symbols = module.defined_symbols();
  if (symbols.empty()) return;
  // One change of protection for the whole table: there are dozens of symbols to change at each start.
  const uint64_t page = arch::page_floor(reinterpret_cast<uint64_t>(symbols.data()));
  const uint64_t size = reinterpret_cast<uint64_t>(symbols.data() + symbols.size()) - page;
  const int protection = module.protection_at(reinterpret_cast<uint64_t>(symbols.data()));
  if (protection == PROT_NONE) return;
  const bool writable = make_writable({page, size}, protection);
  for (Elf64_Sym& symbol : symbols) {
    if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    const uint64_t target = target_of(module.bias() + symbol.st_value);
    if (target == 0) continue;
    const uint64_t value = target - module.bias();
    if (writable) {
      symbol.st_value = value;
    } else {
      overwrite(module, &symbol.st_value, &value, sizeof value);
    }
  }
  if (writable) protect({page, size}, protection);
}

void redirect_got_entries(const ElfImage& module, std::span<const Redirection> redirections) {
  const RedirectionIndex target_of(redirections);
  Overwriter memory;
  const auto redirect = [&](const uint64_t* entry, const char* /*symbol*/) {
    const auto address = reinterpret_cast<uint64_t>(entry);
    if (const uint64_t target = target_of(*entry))
      memory.write(module.protection_at(address), address, &target, sizeof target);
  };
  module.for_each_got_entry(redirect, true);
}

void redirect_saved_pointers(const ElfImage& module, std::span<const Redirection> redirections) {
  const RedirectionIndex target_of(redirections);
  for (const Elf64_Phdr& segment : module.segments()) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    auto* words = reinterpret_cast<uint64_t*>((module.bias() + segment.p_vaddr) & ~uint64_t{7});
    for (uint64_t& word : std::span(words, segment.p_memsz / sizeof *words)) {
      if (const uint64_t target = target_of(word)) overwrite(module, &word, &target, sizeof target);
    }
  }
}

}  // namespace tinyprof::agent
