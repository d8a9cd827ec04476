// Names the addresses of one executable or library.
//
//   DebugFiles debug_files({"debug"});                 // --debug-dir
//   Module binary(std::make_unique<ElfFile>(path));    // --binary
//   if (auto elf = debug_files.by_build_id(note.build_id)) Module(std::move(elf)).frames_at(address - note.bias, ...)
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "shared/ledger/model/notes.h"
#include "shared/symbols/debug_files.h"
#include "shared/symbols/debug_info.h"
#include "shared/symbols/elf_file.h"
#include "shared/symbols/files/name_cache.h"
#include "shared/symbols/go_functions.h"
#include "shared/symbols/memory_habits.h"
#include "shared/symbols/symbol_table.h"

namespace tinyprof::symbols {

// For any thread. Damage in a file, or its being overwritten before it was copied, gives fewer names and no error.
class Module {
 public:
  // Debug files are sought as for a file at `path` in the file system at `root`: by default, where `elf` was opened.
  explicit Module(std::unique_ptr<ElfFile> elf, const std::filesystem::path& path = {},
                  std::filesystem::path root = {});
  // Writes the cache of its names, if DebugFiles has one.
  ~Module();

  // Copies the file's symbols and DWARF, after which no change to it matters.
  void copy_tables();

  // For an address in the ELF file: innermost inlined frame first, or empty if it has no name.
  const std::vector<ledger::SourceFrame>& frames_at(uint64_t address, DebugFiles& debug_files);

  // `with_place` asks for its file and line too, which takes longer.
  std::optional<Variable> variable_at(uint64_t address, bool with_place, DebugFiles& debug_files);
  // A hook misses the calls that the compiler inlined. This gives one place where DWARF shows a function of `hooked`
  // inlined into a function that is not one of them. A function's pieces, such as .part and .cold, count as it.
  std::optional<InlinedCopy> inlined_copy(std::span<const Span> hooked, DebugFiles& debug_files);
  // Never waits for another call.
  MemoryHabits habits();

  // If the file has no build id, gives its note what DebugFiles::by_checksums needs.
  void add_checksums(ledger::ModuleNote& note);

  // Gives the symbol of each function that the file defines.
  void for_each_function(const std::function<void(std::string_view)>& visit);
  // Gives every symbol that the file or its debug file defines.
  void for_each_symbol(DebugFiles& debug_files, const SymbolTable::SymbolVisitor& visit);

  // Reads its debug information now, though the cache may have had every name so far.
  void load_ahead(DebugFiles& debug_files);

  // Whether frames_at has been called, so that the next call is likely to be quick.
  [[nodiscard]] bool is_open() const { return is_open_; }
  [[nodiscard]] const ElfFile& elf() const { return *elf_; }
  [[nodiscard]] HeldFile& file() { return elf_->file(); }
  // The size of the tables that it holds or will hold.
  [[nodiscard]] uint64_t table_bytes() const { return table_bytes_; }

 private:
  void copy_tables_of(const ElfFile& elf);
  std::vector<ledger::SourceFrame> look_up(uint64_t address);
  void find_separate_files(DebugFiles& debug_files, bool needs_debug_file);
  // Each works once. The first finds the files and reads the cache; the second reads the files.
  void open(DebugFiles& debug_files);
  void load(DebugFiles& debug_files);
  // The file that has the DWARF, if any does.
  [[nodiscard]] const ElfFile& described() const { return debug_file_ ? *debug_file_ : *elf_; }
  [[nodiscard]] const std::filesystem::path& described_path() const {
    return debug_file_ ? debug_file_->file().path() : path_;
  }

  std::unique_ptr<ElfFile> elf_;
  std::filesystem::path path_;
  std::filesystem::path root_;
  std::atomic<uint64_t> table_bytes_;
  std::once_flag copied_;
  std::once_flag checksummed_;
  Checksums checksums_;
  std::once_flag habits_known_;
  MemoryHabits habits_;
  std::atomic<bool> is_open_ = false;
  std::mutex mutex_;  // For the rest, once they are copied.
  bool is_loaded_ = false;
  std::unique_ptr<ElfFile> debug_file_;  // These two are held from open() to load().
  std::unique_ptr<ElfFile> supplement_;
  std::optional<SymbolTable> symbols_;
  std::optional<GoFunctions> go_functions_;  // Only for a file without DWARF.
  std::unique_ptr<DwarfImage> dwarf_;        // Until `debug_info_` takes it.
  std::optional<DebugInfo> debug_info_;
  NamesByAddress results_;
  std::optional<NameCache> cache_;
  bool has_new_names_ = false;
};

}  // namespace tinyprof::symbols
