#include "shared/symbols/module.h"

#include <utility>

#include "shared/base/error.h"

namespace tinyprof::symbols {
namespace {

uint64_t bytes_to_copy(const ElfFile& elf) { return SymbolTable::bytes_to_copy(elf) + DwarfImage::bytes_to_copy(elf); }

// Each source of names is optional: what the others give still stands.
template <class Step>
void unless_unreadable(Step step) {
  try {
    step();
  } catch (const Error&) {
    return;
  }
}

}  // namespace

Module::Module(std::unique_ptr<ElfFile> elf, const std::filesystem::path& path, std::filesystem::path root)
    : elf_(std::move(elf)),
      path_(path.empty() ? elf_->file().path() : path),
      root_(std::move(root)),
      table_bytes_(bytes_to_copy(*elf_)) {}

void Module::copy_tables() {
  std::call_once(copied_, [&] { copy_tables_of(*elf_); });
}

void Module::copy_tables_of(const ElfFile& elf) {
  unless_unreadable([&] {
    if (symbols_ && elf.find(".symtab") == nullptr) return;
    SymbolTable symbols(elf);
    elf.file().check_unchanged();
    symbols_ = std::move(symbols);
  });
  unless_unreadable([&] {
    if (!elf.has_dwarf()) return;
    auto dwarf = std::make_unique<DwarfImage>(elf);
    elf.file().check_unchanged();
    dwarf_ = std::move(dwarf);
  });
  unless_unreadable([&] {
    if (dwarf_ || go_functions_) return;
    std::optional<GoFunctions> functions = GoFunctions::of(elf);
    if (functions) elf.file().check_unchanged();
    go_functions_ = std::move(functions);
  });
}

void Module::for_each_function(const std::function<void(std::string_view)>& visit) {
  copy_tables();
  const std::lock_guard lock(mutex_);
  if (symbols_) symbols_->for_each_function(visit);
}

void Module::for_each_symbol(DebugFiles& debug_files, const SymbolTable::SymbolVisitor& visit) {
  const std::lock_guard lock(mutex_);
  if (!loaded_.exchange(true)) load(debug_files);
  if (symbols_) symbols_->for_each_defined(visit);
}

void Module::add_checksums(ledger::ModuleNote& note) {
  if (!elf_->build_id().empty()) return;
  std::call_once(checksummed_, [&] { unless_unreadable([&] { checksums_ = checksums_of(*elf_); }); });
  note.debug_link_crc = checksums_.debug_link;
  note.code_crc = checksums_.code;
}

void Module::load(DebugFiles& debug_files) {
  copy_tables();
  std::unique_ptr<ElfFile> debug_file;
  if (!dwarf_) unless_unreadable([&] { debug_file = debug_files.for_module(*elf_, path_, root_); });
  if (debug_file) {
    copy_tables_of(*debug_file);
    table_bytes_ += bytes_to_copy(*debug_file);
  }
  if (!dwarf_) return;

  const std::filesystem::path& dwarf_path = debug_file ? debug_file->file().path() : path_;
  std::unique_ptr<DwarfImage> supplement;
  unless_unreadable([&] {
    const auto file = debug_files.supplement_of(debug_file ? *debug_file : *elf_, dwarf_path, root_);
    if (!file) return;
    supplement = std::make_unique<DwarfImage>(*file);
    table_bytes_ += bytes_to_copy(*file);
  });
  debug_info_.emplace(std::move(dwarf_), std::move(supplement),
                      SplitFiles({path_, dwarf_path, root_, debug_files.split_files()}, table_bytes_));
}

const std::vector<ledger::SourceFrame>& Module::frames_at(uint64_t address, DebugFiles& debug_files) {
  const std::lock_guard lock(mutex_);
  if (const auto known = results_.find(address); known != results_.end()) return known->second;
  try {
    if (!loaded_.exchange(true)) load(debug_files);
    return results_.emplace(address, look_up(address)).first->second;
  } catch (const std::bad_alloc&) {
    // The next call has the room, and still the symbol table.
    debug_info_.reset();
    dwarf_.reset();
    throw;
  }
}

std::optional<Variable> Module::variable_at(uint64_t address, bool with_place, DebugFiles& debug_files) {
  const std::lock_guard lock(mutex_);
  if (!loaded_.exchange(true)) load(debug_files);
  std::optional<Variable> variable = symbols_ ? symbols_->variable_at(address) : std::nullopt;
  if (variable && with_place && debug_info_) debug_info_->locate(*variable);
  return variable;
}

std::optional<InlinedCopy> Module::inlined_copy(std::span<const Span> hooked, DebugFiles& debug_files) {
  const std::lock_guard lock(mutex_);
  if (!loaded_.exchange(true)) load(debug_files);
  return debug_info_ ? debug_info_->inlined_copy(hooked, symbols_ ? &*symbols_ : nullptr) : std::nullopt;
}

MemoryHabits Module::habits() {
  std::call_once(habits_known_, [&] {
    habits_ = MemoryHabits::unknown();
    unless_unreadable([&] { habits_ = MemoryHabits::of(*elf_); });
  });
  return habits_;
}

std::vector<ledger::SourceFrame> Module::look_up(uint64_t address) {
  std::vector<ledger::SourceFrame> frames;
  const FunctionSymbol* symbol = symbols_ ? symbols_->function_at(address) : nullptr;
  if (debug_info_) frames = debug_info_->frames_at(address, symbol);
  if (frames.size() == 1 && frames[0] == ledger::SourceFrame{}) frames.clear();
  if (frames.empty() && go_functions_) {
    if (auto frame = go_functions_->frame_at(address)) frames.push_back(std::move(*frame));
  }
  if (frames.empty() && symbol != nullptr) frames.emplace_back().function = symbol->name;
  return frames;
}

}  // namespace tinyprof::symbols
