#include "runner/symbolizer/allocator_recognizer.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "shared/attribution/pattern.h"
#include "shared/base/error.h"
#include "shared/elf/headers.h"
#include "shared/symbols/module.h"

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

// Text from the allocators' own messages. It survives stripping, and a mere wrapper does not contain it.
constexpr auto message_signs = std::to_array<Sign>({
    {"<jemalloc>: Error in ", "jemalloc"}, {"mimalloc: warning: ", "mimalloc"},
    {"TCMALLOC_AGGRESSIVE_DECOMMIT", "tcmalloc"}, {"bad TCMALLOC_NUMA_AWARE", "Google's tcmalloc"}});

// How the names of their inner functions start.
constexpr auto prefix_signs = std::to_array<Sign>({
    {"_rjem_", "jemalloc"}, {"je_pages_", "jemalloc"}, {"je_extent_", "jemalloc"},
    {"_mi_os_", "mimalloc"}, {"_mi_arena", "mimalloc"}, {"mi_reserve_os_", "mimalloc"},
    {"tcmalloc::", "tcmalloc"}, {"TCMalloc_", "tcmalloc"}, {"snmalloc::", "snmalloc"}, {"_rpmalloc_", "rpmalloc"},
    {"rml::internal::", "TBB's allocator"}});

// How the symbol starts that shows a module to be a language's runtime, whose heap holds that language's objects.
constexpr auto runtime_signs = std::to_array<std::string_view>({
    "Py_Initialize", "JNI_CreateJavaVM", "_ZN2v87Isolate", "ruby_init", "php_module_startup", "luaJIT_", "GC_init",
    "mono_jit_init", "coreclr_initialize", "jl_init", "caml_startup", "hs_init"});

constexpr auto malloc_words = std::to_array<std::string_view>({
    "malloc", "Malloc", "_calloc", "Calloc", "memalign", "aligned_alloc", "__rust_alloc",
    "__rust_alloc_zeroed", "operator new", "operator new[]"});
constexpr auto variant_suffixes = std::to_array<std::string_view>({
    "_slow", "Slow", "_hard", "_impl", "_internal", "_generic", "_aligned", "_small", "_large", "_huge", "x"});
constexpr auto libc_allocation_functions = std::to_array<std::string_view>({
    "malloc", "calloc", "realloc", "posix_memalign", "aligned_alloc", "memalign", "_Znwm", "_Znam"});
// clang-format on

constexpr uint64_t max_searched_bytes = uint64_t{32} << 20;

bool has_part(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string_view by_name(std::string_view function) {
  const auto* sign = std::ranges::find(function_signs, function, &Sign::text);
  return sign == function_signs.end() ? std::string_view() : sign->allocator;
}

// "pool::my_malloc_slow(unsigned long)" is, and "test_malloc" and "malloc_stats" are not.
bool is_named_like_malloc(std::string_view function) {
  function = function.substr(0, function.find_first_of("(<.", 1));
  if (has_part(function, "test") || has_part(function, "Test")) return false;
  for (const std::string_view suffix : variant_suffixes) {
    if (function.ends_with(suffix)) function.remove_suffix(suffix.size());
  }
  return std::ranges::any_of(malloc_words, [&](std::string_view word) { return function.ends_with(word); });
}

// Such as "gc_malloc", "ggc_internal_alloc(unsigned long)" and "js::gc::MapAlignedPages".
bool is_garbage_collectors(std::string_view function) {
  function = function.substr(0, function.find('('));
  return has_part(function, "gc_") || has_part(function, "GC_") || has_part(function, "gc::");
}

// Calls visit(const Elf64_Sym&, std::string_view name) for each symbol of a table. Throws Error.
void each_symbol(const symbols::ElfFile& elf, std::string_view table_name, auto visit) {
  const symbols::Section* table = elf.find(table_name);
  if (table == nullptr || table->link >= elf.sections().size()) return;
  const symbols::Buffer entries = elf.read(*table);
  const symbols::Buffer strings = elf.read(elf.sections()[table->link]);
  const auto* first = reinterpret_cast<const Elf64_Sym*>(entries.bytes().data());
  elf::for_each_symbol({first, entries.bytes().size() / sizeof(Elf64_Sym)}, strings.bytes(), visit);
}

// If a module does not import malloc, none of its functions can be a wrapper of it.
bool imports_malloc(const symbols::ElfFile& elf) {
  bool found = false;
  each_symbol(elf, ".dynsym", [&](const Elf64_Sym& symbol, std::string_view name) {
    found |= symbol.st_shndx == SHN_UNDEF && std::ranges::count(libc_allocation_functions, name) != 0;
  });
  return found;
}

bool exports_allocation_and_free(const symbols::ElfFile& elf) {
  bool allocates = false;
  bool frees = false;
  each_symbol(elf, ".dynsym", [&](const Elf64_Sym& symbol, std::string_view name) {
    if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) return;
    const bool deallocates = has_part(name, "ealloc") && !has_part(name, "realloc") && !has_part(name, "Realloc");
    frees |= deallocates || has_part(name, "free") || has_part(name, "Free");
    allocates |= !deallocates && has_part(name, "lloc");
  });
  return allocates && frees;
}

// An entry point with far more code than a wrapper has, or a large static array to allocate from.
bool has_code_or_memory_for_heap(const symbols::ElfFile& elf) {
  constexpr uint64_t largest_wrapper = 1024;
  constexpr uint64_t least_static_heap = 64 << 10;
  const bool may_wrap = imports_malloc(elf);
  bool found = false;
  const auto judge = [&](const Elf64_Sym& symbol, std::string_view name) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) found |= symbol.st_size > largest_wrapper && !by_name(name).empty();
    if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_size < least_static_heap) return;
    found |= !may_wrap || has_part(name, "heap") || has_part(name, "arena") || has_part(name, "pool");
  };
  if (!elf.lists_all_functions()) return false;
  for (const auto& [file, table] : symbols::symbol_tables_of(elf)) each_symbol(*file, table->name, judge);
  return found;
}

}  // namespace

bool is_allocator_file(std::string_view path) {
  const std::string_view name = after_last(path, '/');
  return name.starts_with("libjemalloc") || name.starts_with("libtcmalloc") || name.starts_with("libmimalloc");
}

std::string_view allocator_by_messages(const symbols::ElfFile& elf) {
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

std::optional<std::string> find_embedded_allocator(symbols::Module& executable) {
  const symbols::ElfFile& elf = executable.elf();
  if (elf.find(".go.buildinfo") != nullptr) return "Go's runtime";

  std::string_view allocator;
  bool is_python = false;
  executable.for_each_function([&](std::string_view name) {
    is_python |= name == "Py_Initialize";
    if (const std::string_view named = by_name(name); !named.empty()) allocator = named;
  });
  // CPython carries a mimalloc that it leaves unused by default.
  if (is_python) return std::nullopt;
  try {
    const bool is_stripped = elf.find(".symtab") == nullptr;
    if (allocator.empty() ? is_stripped : !has_code_or_memory_for_heap(elf)) allocator = allocator_by_messages(elf);
  } catch (const Error&) {
    return std::nullopt;
  }
  return allocator.empty() ? std::nullopt : std::optional<std::string>(allocator);
}

const AllocatorRecognizer::Traits& AllocatorRecognizer::traits() {
  if (traits_) return *traits_;
  Traits& traits = traits_.emplace(Traits{});
  bool has_known_allocator = false;
  bool is_named = false;
  module_.for_each_function([&](std::string_view name) {
    traits.is_python |= name == "Py_Initialize";
    traits.is_runtime |= std::ranges::any_of(runtime_signs, [&](auto sign) { return name.starts_with(sign); });
    traits.wraps_mmap |= name == "mmap";
    traits.defines_malloc |= name == "malloc";
    has_known_allocator |= !by_name(name).empty();
    is_named |= has_part(name, "lloc") && is_named_like_malloc(name);
  });
  if (traits.is_runtime) return traits;
  const symbols::ElfFile& elf = module_.elf();
  try {
    // Such a program maps memory for itself too. That can be told from its allocator's, unless the allocator's own call
    // of mmap may have been inlined without a trace.
    if (is_executable_ && traits.defines_malloc) {
      traits.is_allocator = !has_known_allocator && !elf.has_dwarf() && allocator_by_messages(elf).empty();
      return traits;
    }
    // Where there are symbols, the stack says more than the messages do. An executable's have been searched already.
    const bool offers_blocks = is_named || (!is_executable_ && exports_allocation_and_free(elf));
    traits.is_allocator = traits.defines_malloc || (offers_blocks && !imports_malloc(elf)) ||
                          (!is_executable_ && elf.find(".symtab") == nullptr && !allocator_by_messages(elf).empty());
  } catch (const Error&) {
    traits.is_allocator = false;
  }
  return traits;
}

std::optional<std::string> AllocatorRecognizer::known_allocator(std::span<const uint64_t> addresses) {
  std::string_view allocator;
  for (const uint64_t address : addresses) {
    for (const ledger::SourceFrame& frame : module_.frames_at(address, debug_files_)) {
      if (allocator.empty()) allocator = by_name(frame.function);
      for (const Sign& sign : prefix_signs) {
        if (allocator.empty() && frame.function.starts_with(sign.text)) allocator = sign.allocator;
      }
    }
  }
  // CPython may keep its objects in a mimalloc.
  if (allocator.empty() || traits().is_python) return std::nullopt;
  return std::string(allocator);
}

bool AllocatorRecognizer::is_like_malloc(std::span<const uint64_t> addresses, bool is_brk) {
  constexpr size_t frames_of_mmap_wrapper = 2;
  if (traits().wraps_mmap && addresses.size() <= frames_of_mmap_wrapper) return false;
  if (known_allocator(addresses)) return true;
  if (traits().is_runtime) return false;
  bool is_named = false;
  for (const uint64_t address : addresses) {
    for (const ledger::SourceFrame& frame : module_.frames_at(address, debug_files_)) {
      if (is_garbage_collectors(frame.function)) return false;
      // Hardly anything but a malloc moves the break, so less is asked of the name.
      const bool grows_heap = is_brk && (has_part(frame.function, "lloc") || has_part(frame.function, "morecore"));
      is_named |= grows_heap || is_named_like_malloc(frame.function);
    }
  }
  return is_named || traits().is_allocator;
}

}  // namespace tinyprof::runner
