#include "runner/collector/namer_allocators.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "shared/support/error.h"

namespace tinyprof::runner {
namespace {

struct Sign {
  std::string_view text;
  std::string_view allocator;
};

// A linker may have dropped the entry points that the program does not call, so there are several for each.
// clang-format off
constexpr auto function_signs = std::to_array<Sign>({
    {"_rjem_malloc", "jemalloc"}, {"_rjem_mallocx", "jemalloc"}, {"je_malloc", "jemalloc"}, {"je_mallocx", "jemalloc"},
    {"mi_malloc", "mimalloc"}, {"mi_malloc_aligned", "mimalloc"}, {"_mi_malloc_generic", "mimalloc"},
    {"tc_malloc", "tcmalloc"}, {"tc_memalign", "tcmalloc"}, {"TCMallocInternalMalloc", "tcmalloc"},
    {"sn_malloc", "snmalloc"}, {"sn_rust_alloc", "snmalloc"},
    {"rpmalloc", "rpmalloc"}, {"rpaligned_alloc", "rpmalloc"},
    {"scalable_malloc", "TBB's allocator"}, {"dlmalloc", "dlmalloc"}});

// Their own messages, for a file that has no symbols.
constexpr auto message_signs = std::to_array<Sign>({
    {"<jemalloc>: Error in ", "jemalloc"}, {"mimalloc: warning: ", "mimalloc"}, {"tcmalloc: large alloc ", "tcmalloc"}});
// clang-format on

constexpr uint64_t max_searched_bytes = uint64_t{32} << 20;

std::string_view by_messages(const symbols::ElfFile& elf) {
  const symbols::Section* constants = elf.find(".rodata");
  if (constants == nullptr || constants->size > max_searched_bytes) return {};
  constexpr uint64_t step = 64 << 10;
  constexpr uint64_t overlap = 64;
  std::vector<char> piece;
  for (uint64_t offset = 0; offset < constants->size; offset += step) {
    piece.resize(std::min(step + overlap, constants->size - offset));
    elf.file().read(constants->offset + offset, piece);
    for (const auto& [text, allocator] : message_signs) {
      if (memmem(piece.data(), piece.size(), text.data(), text.size()) != nullptr) return allocator;
    }
  }
  return {};
}

}  // namespace

std::optional<std::string> find_embedded_allocator(symbols::Module& executable) {
  const symbols::ElfFile& elf = executable.elf();
  if (elf.find(".go.buildinfo") != nullptr) return "Go's runtime";

  std::string_view allocator;
  bool is_python = false;
  executable.for_each_function([&](std::string_view name) {
    is_python |= name == "Py_Initialize";
    const auto* sign = std::ranges::find(function_signs, name, &Sign::text);
    if (sign != function_signs.end()) allocator = sign->allocator;
  });
  // CPython carries a mimalloc that it leaves unused by default.
  if (is_python) return std::nullopt;
  try {
    if (allocator.empty() && elf.find(".symtab") == nullptr) allocator = by_messages(elf);
  } catch (const Error&) {
    return std::nullopt;
  }
  return allocator.empty() ? std::nullopt : std::optional<std::string>(allocator);
}

}  // namespace tinyprof::runner
