#include "shared/symbols/memory_habits.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "shared/symbols/elf_file.h"

namespace tinyprof::symbols {

MemoryHabits MemoryHabits::of(const ElfFile& elf) {
  const Section* section = elf.find(".dynstr");
  if (section == nullptr) return unknown();
  const Buffer names = elf.read(*section);
  const auto has_any = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) {
      return memmem(names.bytes().data(), names.bytes().size(), part.data(), part.size()) != nullptr;
    });
  };
  return {has_any({"_usable_size", "nallocx", "sallocx", "mi_good_size", "tc_malloc_size"}),
          has_any({"makecontext", "make_fcontext"})};
}

}  // namespace tinyprof::symbols
