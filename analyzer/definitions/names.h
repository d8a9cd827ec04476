// What the call addresses of one ledger are called.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "shared/ledger/model/notes.h"
#include "shared/symbols/module.h"

namespace tinyprof::analyzer {

// The folders of --debug-dir, the servers of --debuginfod and the files opened from them, shared by the ledgers of a
// recording.
class DebugFolders;
// Throws Error for a folder that does not exist, and if debuginfod cannot be used.
std::shared_ptr<DebugFolders> open_debug_folders(std::vector<std::filesystem::path> folders, bool debuginfod = false);

// Does no work until it is asked for a name. What it returns lives as long as it does, except that the frames of an
// address with no line last only until the next note, which may name it better.
class Names {
 public:
  // The frames at an address, innermost inlined frame first, and never none. A function that has no name gets
  // address_text(). The text is the program's: escape it for where it goes.
  [[nodiscard]] std::span<const ledger::SourceFrame> frames(uint64_t address) const { return resolve(address).frames; }
  // `module+0xoffset`, or `0xaddress` outside every module.
  [[nodiscard]] std::string address_text(uint64_t address) const;
  // Only what is known: none for an address that has no name.
  [[nodiscard]] std::span<const ledger::SourceFrame> known_frames(uint64_t address) const;
  // Null outside every module, and in ledgers of other writers.
  [[nodiscard]] const ledger::ModuleNote* module(uint64_t address) const;
  [[nodiscard]] std::string_view module_path(uint64_t address) const;  // Empty there.
  [[nodiscard]] std::string_view module_identity(uint64_t address) const;

  // Whether the path of any module is such a file.
  [[nodiscard]] bool has_module(bool (*is_such)(std::string_view path)) const;
  [[nodiscard]] bool has_python_frames() const;
  [[nodiscard]] bool has_named_generated_code() const {
    check();
    return has_named_generated_code_;
  }
  // The path of the module that has CPython's evaluator, or empty.
  [[nodiscard]] std::string_view python_module() const {
    check();
    return module_path(python_evaluator_);
  }

  // It changes whenever a name may have.
  [[nodiscard]] uint64_t revision() const { return revision_; }

  // Reads every note of names now. Throws Error for one that is malformed, as the calls above do.
  void check() const;

  // For the replay: where names come from. `place` is the note's, for the message if it proves malformed.
  void add_symbols(const ledger::Note& note, std::string place);
  void add_module(const ledger::ModuleNote& note);
  void use_executable(const std::filesystem::path& path);
  void use_debug_folders(std::shared_ptr<DebugFolders> folders) { debug_folders_ = std::move(folders); }

 private:
  using Frames = std::vector<ledger::SourceFrame>;
  struct Resolved {
    Frames frames;
    bool known = false;
  };

  static bool may_improve(const Frames& frames);
  [[nodiscard]] Frames look_up(uint64_t address) const;
  [[nodiscard]] const Resolved& resolve(uint64_t address) const;
  void forget_unsettled();

  uint64_t revision_ = 0;
  std::map<uint64_t, ledger::ModuleNote> modules_;  // By their starts.
  std::unique_ptr<symbols::Module> executable_;
  std::shared_ptr<DebugFolders> debug_folders_;
  // A name moves down these three as it is asked for.
  mutable std::vector<std::pair<ledger::Note, std::string>> unread_;  // Each with its place.
  mutable std::unordered_map<uint64_t, Frames> recorded_;
  mutable std::unordered_map<uint64_t, Resolved> resolved_;
  mutable std::vector<uint64_t> unsettled_;  // Those of `resolved_` that may improve. They stay in `recorded_` too.
  mutable bool has_named_generated_code_ = false;
  mutable uint64_t python_evaluator_ = 0;
};

}  // namespace tinyprof::analyzer
