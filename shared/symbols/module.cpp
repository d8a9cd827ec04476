#include "shared/symbols/module.h"

#include <array>
#include <utility>

#include "shared/base/error.h"

namespace tinyprof::symbols {
namespace {

// Less DWARF than this is opened about as fast as a cache is.
constexpr uint64_t least_bytes_to_cache = 128 << 10;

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

Module::~Module() {
  if (cache_ && has_new_names_ && debug_info_ && !debug_info_->uses_split_files()) cache_->write(results_);
}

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
  load(debug_files);
  if (symbols_) symbols_->for_each_defined(visit);
}

void Module::add_checksums(ledger::ModuleNote& note) {
  if (!elf_->build_id().empty()) return;
  std::call_once(checksummed_, [&] { unless_unreadable([&] { checksums_ = checksums_of(*elf_); }); });
  note.debug_link_crc = checksums_.debug_link;
  note.code_crc = checksums_.code;
}

void Module::find_separate_files(DebugFiles& debug_files, bool needs_debug_file) {
  if (needs_debug_file) unless_unreadable([&] { debug_file_ = debug_files.for_module(*elf_, path_, root_); });
  if (!described().has_dwarf()) return;
  unless_unreadable([&] { supplement_ = debug_files.supplement_of(described(), described_path(), root_); });
}

void Module::open(DebugFiles& debug_files) {
  if (is_open_.exchange(true)) return;
  find_separate_files(debug_files, !elf_->has_dwarf());
  if (debug_files.name_cache().empty() || elf_->build_id().empty() ||
      DwarfImage::bytes_to_copy(described()) < least_bytes_to_cache) {
    return;
  }
  const auto version_of = [](const std::unique_ptr<ElfFile>& elf) {
    return elf ? elf->file().version() : FileVersion();
  };
  cache_.emplace(debug_files.name_cache(), elf_->build_id(),
                 std::array{version_of(elf_), version_of(debug_file_), version_of(supplement_)});
  results_ = cache_->read();
  // They may now wait for the whole run, which has more modules than it may have descriptors.
  for (ElfFile* elf : {debug_file_.get(), supplement_.get()}) {
    if (elf != nullptr && !results_.empty()) unless_unreadable([&] { elf->file().close_descriptor(); });
  }
}

void Module::load(DebugFiles& debug_files) {
  open(debug_files);
  if (std::exchange(is_loaded_, true)) return;
  copy_tables();
  if (!dwarf_ && elf_->has_dwarf()) {
    cache_.reset();
    find_separate_files(debug_files, true);
  }
  if (debug_file_) {
    copy_tables_of(*debug_file_);
    table_bytes_ += bytes_to_copy(*debug_file_);
  }
  std::unique_ptr<DwarfImage> supplement;
  if (dwarf_ && supplement_) {
    unless_unreadable([&] { supplement = std::make_unique<DwarfImage>(*supplement_); });
    table_bytes_ += bytes_to_copy(*supplement_);
    if (!supplement) cache_.reset();
  }
  if (dwarf_) {
    debug_info_.emplace(std::move(dwarf_), std::move(supplement),
                        SplitFiles({path_, described_path(), root_, debug_files.split_files()}, table_bytes_));
  }
  debug_file_.reset();
  supplement_.reset();
}

void Module::load_ahead(DebugFiles& debug_files) {
  const std::lock_guard lock(mutex_);
  load(debug_files);
}

const std::vector<ledger::SourceFrame>& Module::frames_at(uint64_t address, DebugFiles& debug_files) {
  const std::lock_guard lock(mutex_);
  try {
    open(debug_files);
    if (const auto known = results_.find(address); known != results_.end()) return known->second;
    load(debug_files);
    has_new_names_ = true;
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
  load(debug_files);
  std::optional<Variable> variable = symbols_ ? symbols_->variable_at(address) : std::nullopt;
  if (variable && with_place && debug_info_) debug_info_->locate(*variable);
  return variable;
}

std::optional<InlinedCopy> Module::inlined_copy(std::span<const Span> hooked, DebugFiles& debug_files) {
  const std::lock_guard lock(mutex_);
  load(debug_files);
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
