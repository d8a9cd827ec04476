#include "analyzer/definitions/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/ledger/model/python_frames.h"

namespace tinyprof::analyzer {

using Frames = std::vector<ledger::SourceFrame>;

class DebugFolders {
 public:
  DebugFolders(std::vector<std::filesystem::path> folders, bool debuginfod)
      : has_folders_(!folders.empty()), files_(std::move(folders), debuginfod) {}

  symbols::DebugFiles& files() { return files_; }

  Frames frames_at(const ledger::ModuleNote& note, uint64_t address) {
    const auto [entry, added] = modules_.try_emplace(identity_of(note));
    if (added) {
      if (auto elf = find(note)) entry->second = std::make_unique<symbols::Module>(std::move(elf));
    }
    return entry->second ? entry->second->frames_at(address - note.bias, files_) : Frames{};
  }

 private:
  using Identity = std::tuple<std::string, uint32_t, uint32_t>;

  static Identity identity_of(const ledger::ModuleNote& note) {
    return {note.build_id.empty() ? note.path : note.build_id, note.debug_link_crc, note.code_crc};
  }

  std::unique_ptr<symbols::ElfFile> find(const ledger::ModuleNote& note) {
    if (!note.build_id.empty()) return files_.by_build_id(note.build_id);
    if (!has_folders_) {
      fmt::print(stderr, "tinyprof-analyze: --debuginfod is of no use for {}: it has no build id\n",
                 terminal_safe(note.path));
      return nullptr;
    }
    auto elf = files_.by_checksums({note.debug_link_crc, note.code_crc});
    if (elf) return elf;
    const bool has_checksum = note.debug_link_crc != 0 || note.code_crc != 0;
    fmt::print(stderr, "tinyprof-analyze: --debug-dir is of no use for {}: it has no build id, and {}\n",
               terminal_safe(note.path),
               has_checksum ? "no file there is its unstripped copy or the target of its debug link"
                            : "the recording has no checksum of it. Link it with -Wl,--build-id and record again");
    return nullptr;
  }

  bool has_folders_;
  symbols::DebugFiles files_;
  std::map<Identity, std::unique_ptr<symbols::Module>> modules_;
};

std::shared_ptr<DebugFolders> open_debug_folders(std::vector<std::filesystem::path> folders, bool debuginfod) {
  return std::make_shared<DebugFolders>(std::move(folders), debuginfod);
}

const ledger::ModuleNote* Names::module(uint64_t address) const {
  const auto next = modules_.upper_bound(address);
  return next != modules_.begin() && address < std::prev(next)->second.end ? &std::prev(next)->second : nullptr;
}

std::string_view Names::module_path(uint64_t address) const {
  const ledger::ModuleNote* note = module(address);
  return note != nullptr ? std::string_view(note->path) : "";
}

std::string_view Names::module_identity(uint64_t address) const {
  const ledger::ModuleNote* note = module(address);
  return note != nullptr ? std::string_view(note->identity()) : "";
}

bool Names::has_module(bool (*is_such)(std::string_view path)) const {
  return std::ranges::any_of(modules_, [&](const auto& entry) { return is_such(entry.second.path); });
}

bool Names::has_python_frames() const { return modules_.contains(ledger::python_addresses.start); }

void Names::check() const {
  for (const auto& [note, place] : std::exchange(unread_, {})) {
    try {
      for (auto& symbol : ledger::from_note<ledger::SymbolsNote>(note).symbols) {
        has_named_generated_code_ |= module(symbol.address) == nullptr;
        if (!symbol.frames.empty() && symbol.frames.back().function == "_PyEval_EvalFrameDefault")
          python_evaluator_ = symbol.address;
        recorded_[symbol.address] = std::move(symbol.frames);
      }
    } catch (const Error& error) {
      throw error.at(place);
    }
  }
}

// A recorder that is in a hurry first gives a function's name alone, from the symbol table.
bool Names::may_improve(const Frames& frames) {
  return frames.empty() || (frames.size() == 1 && frames.front().line == 0);
}

Frames Names::look_up(uint64_t address) const {
  if (executable_) return executable_->frames_at(address, debug_folders_->files());
  check();
  Frames frames;
  if (const auto entry = recorded_.find(address); entry != recorded_.end())
    frames = may_improve(entry->second) ? entry->second : std::move(recorded_.extract(entry).mapped());
  if (may_improve(frames)) unsettled_.push_back(address);
  const ledger::ModuleNote* note = module(address);
  if (!debug_folders_ || note == nullptr || ledger::python_addresses.contains(address)) return frames;
  // Without its .dwo or .dwp files, a program has lines but no inlined frames.
  const bool has_line = !frames.empty() && frames.front().line != 0;
  if (has_line && (frames.size() > 1 || !debug_folders_->files().has_split_files())) return frames;
  Frames better = debug_folders_->frames_at(*note, address);
  return better.size() > (has_line ? 1 : 0) ? better : frames;
}

std::string Names::address_text(uint64_t address) const {
  const ledger::ModuleNote* note = module(address);
  if (note == nullptr) return fmt::format("{:#x}", address);
  return fmt::format("{}+{:#x}", without_folder(note->path), address - note->bias);
}

const Names::Resolved& Names::resolve(uint64_t address) const {
  if (const auto found = resolved_.find(address); found != resolved_.end()) return found->second;
  Resolved result{look_up(address)};
  result.known = !result.frames.empty();
  if (!result.known) result.frames.emplace_back();
  for (ledger::SourceFrame& frame : result.frames) {
    if (frame.function.empty()) frame.function = address_text(address);
  }
  return resolved_.emplace(address, std::move(result)).first->second;
}

std::span<const ledger::SourceFrame> Names::known_frames(uint64_t address) const {
  const Resolved& resolved = resolve(address);
  return std::span(resolved.frames).first(resolved.known ? resolved.frames.size() : 0);
}

void Names::add_symbols(const ledger::Note& note, std::string place) {
  unread_.emplace_back(note, std::move(place));
  forget_unsettled();
}

void Names::add_module(const ledger::ModuleNote& note) {
  modules_[note.start] = note;
  forget_unsettled();
}

void Names::forget_unsettled() {
  for (const uint64_t address : std::exchange(unsettled_, {})) resolved_.erase(address);
  ++revision_;
}

void Names::use_executable(const std::filesystem::path& path) {
  auto elf = symbols::try_open_elf(path);
  if (!elf) return;
  executable_ = std::make_unique<symbols::Module>(std::move(elf));
  if (!debug_folders_) debug_folders_ = open_debug_folders({});
}

}  // namespace tinyprof::analyzer
