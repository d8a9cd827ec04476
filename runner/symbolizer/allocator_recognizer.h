// Recognises allocators whose calls no hook sees, by the symbols and the messages of the file that they are linked
// into.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tinyprof::symbols {
class DebugFiles;
class ElfFile;
class Module;
}  // namespace tinyprof::symbols

namespace tinyprof::runner {

// Whether the file is the library of jemalloc, tcmalloc or mimalloc, and so has no other job.
bool is_allocator_file(std::string_view path);

// The one of those three whose messages the file has, or nothing. They survive stripping. Throws Error.
std::string_view allocator_by_messages(const symbols::ElfFile& elf);

// "jemalloc", "mimalloc", "Go's runtime" and their like, if the file alone shows that it has a heap of its own. A
// function's name is not enough: it may only wrap malloc.
std::optional<std::string> find_embedded_allocator(symbols::Module& executable);

// Tells an allocator's mappings from a runtime's heap and from the program's plain use of mmap. Each `addresses` is the
// part of a mapping's stack that lies in the module, innermost first.
class AllocatorRecognizer {
 public:
  AllocatorRecognizer(symbols::Module& module, symbols::DebugFiles& debug_files, bool is_executable)
      : module_(module), debug_files_(debug_files), is_executable_(is_executable) {}

  // The name of a well-known allocator that has a function in the stack.
  std::optional<std::string> known_allocator(std::span<const uint64_t> addresses);
  // Of any allocator, known or not.
  bool is_like_malloc(std::span<const uint64_t> addresses, bool is_brk);

 private:
  struct Traits {
    bool is_python = false;
    bool is_runtime = false;
    bool is_allocator = false;  // The module as a whole, so that all its mappings count.
    bool wraps_mmap = false;    // The program's own calls pass through it.
  };

  const Traits& traits();

  symbols::Module& module_;
  symbols::DebugFiles& debug_files_;
  bool is_executable_;
  std::optional<Traits> traits_;
};

}  // namespace tinyprof::runner
