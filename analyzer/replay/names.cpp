#include "analyzer/replay/names.h"

#include <fmt/core.h>

#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>

#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/symbols/module.h"

namespace tinyprof::analyzer {

using Frames = std::vector<ledger::SourceFrame>;

class DebugFolders {
 public:
  explicit DebugFolders(std::vector<std::filesystem::path> folders) : files_(std::move(folders)) {}

  symbols::DebugFiles& files() { return files_; }

  Frames frames_at(const ledger::ModuleNote& note, uint64_t address) {
    const auto [entry, added] = modules_.try_emplace(identity_of(note));
    if (added) {
      if (auto elf = find(note)) entry->second.emplace(std::move(elf));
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
    auto elf = files_.by_checksums({note.debug_link_crc, note.code_crc});
    if (elf) return elf;
    const bool has_checksum = note.debug_link_crc != 0 || note.code_crc != 0;
    fmt::print(stderr, "tinyprof-analyze: --debug-dir is of no use for {}: it has no build id, and {}\n",
               terminal_safe(note.path),
               has_checksum ? "no file there is its unstripped copy or the target of its debug link"
                            : "the recording has no checksum of it. Link it with -Wl,--build-id and record again");
    return nullptr;
  }

  symbols::DebugFiles files_;
  std::map<Identity, std::optional<symbols::Module>> modules_;
};

std::shared_ptr<DebugFolders> open_debug_folders(std::vector<std::filesystem::path> folders) {
  return std::make_shared<DebugFolders>(std::move(folders));
}

struct Names::State {
  struct Unread {
    ledger::Note note;
    std::string place;
  };
  struct Resolved {
    Frames frames;
    bool known = false;
  };

  std::vector<Unread> unread;
  std::unordered_map<uint64_t, Frames> recorded;
  std::map<uint64_t, ledger::ModuleNote> modules;  // By their starts.
  std::optional<symbols::Module> executable;
  std::shared_ptr<DebugFolders> debug_folders;
  std::unordered_map<uint64_t, Resolved> resolved;

  [[nodiscard]] const ledger::ModuleNote* module(uint64_t address) const {
    const auto next = modules.upper_bound(address);
    return next != modules.begin() && address < std::prev(next)->second.end ? &std::prev(next)->second : nullptr;
  }

  void read_notes() {
    for (const auto& [note, place] : std::exchange(unread, {})) {
      try {
        for (auto& symbol : ledger::from_note<ledger::SymbolsNote>(note).symbols) {
          recorded[symbol.address] = std::move(symbol.frames);
        }
      } catch (const Error& error) {
        throw Error(error.name(), error.cause(), place);
      }
    }
  }

  Frames look_up(uint64_t address) {
    if (executable) return executable->frames_at(address, debug_folders->files());
    read_notes();
    auto entry = recorded.extract(address);
    Frames frames = entry ? std::move(entry.mapped()) : Frames{};
    const ledger::ModuleNote* note = module(address);
    const bool has_line = !frames.empty() && frames.front().line != 0;
    if (has_line || !debug_folders || note == nullptr) return frames;
    Frames better = debug_folders->frames_at(*note, address);
    return better.empty() ? frames : better;
  }

  [[nodiscard]] std::string stand_in(uint64_t address) const {
    const ledger::ModuleNote* note = module(address);
    if (note == nullptr) return fmt::format("{:#x}", address);
    return fmt::format("{}+{:#x}", std::filesystem::path(note->path).filename().string(), address - note->bias);
  }

  const Resolved& resolve(uint64_t address) {
    if (const auto found = resolved.find(address); found != resolved.end()) return found->second;
    Resolved result{look_up(address)};
    result.known = !result.frames.empty();
    if (!result.known) result.frames.emplace_back();
    for (ledger::SourceFrame& frame : result.frames) {
      if (frame.function.empty()) frame.function = stand_in(address);
    }
    return resolved.emplace(address, std::move(result)).first->second;
  }
};

Names::Names() : state_(std::make_unique<State>()) {}
Names::Names(Names&&) noexcept = default;
Names& Names::operator=(Names&&) noexcept = default;
Names::~Names() = default;

std::span<const ledger::SourceFrame> Names::frames(uint64_t address) const { return state_->resolve(address).frames; }

std::span<const ledger::SourceFrame> Names::known_frames(uint64_t address) const {
  const State::Resolved& resolved = state_->resolve(address);
  if (!resolved.known) return {};
  return resolved.frames;
}

const ledger::ModuleNote* Names::module(uint64_t address) const { return state_->module(address); }

std::string_view Names::module_path(uint64_t address) const {
  const ledger::ModuleNote* note = module(address);
  return note != nullptr ? std::string_view(note->path) : "";
}

void Names::check() const { state_->read_notes(); }

void Names::add_symbols(const ledger::Note& note, std::string place) {
  state_->unread.push_back({note, std::move(place)});
}

void Names::add_module(ledger::ModuleNote module) {
  const uint64_t start = module.start;
  state_->modules.insert_or_assign(start, std::move(module));
}

void Names::use_executable(const std::filesystem::path& path) {
  auto elf = symbols::try_open_elf(path);
  if (!elf) return;
  state_->executable.emplace(std::move(elf));
  if (!state_->debug_folders) state_->debug_folders = open_debug_folders({});
}

void Names::use_debug_folders(std::shared_ptr<DebugFolders> folders) { state_->debug_folders = std::move(folders); }

}  // namespace tinyprof::analyzer
