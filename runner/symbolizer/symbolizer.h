// Symbolizes the addresses of a run while it goes on, on a background thread.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shared/attribution/runtime_blocks.h"
#include "shared/base/digest.h"
#include "shared/ledger/model/notes.h"
#include "shared/symbols/memory_habits.h"
#include "shared/symbols/symbol_table.h"

namespace tinyprof::symbols {
class DebugFiles;
class Module;
}  // namespace tinyprof::symbols

namespace tinyprof::runner {

// The names of one image. All calls come from the collector's thread, and none waits for the symbolizer's thread.
class ImageSymbolizer {
 public:
  virtual ~ImageSymbolizer() = default;

  // Opens the file at once, unless the run already has it. Module numbers count these calls, from 0.
  // Adds the checksums of a file that has no build id to the note.
  virtual void add_module(ledger::ModuleNote& module) = 0;

  // Null if the file could not be opened.
  [[nodiscard]] virtual const symbols::Module* file_of(uint32_t /*module*/) const { return nullptr; }
  [[nodiscard]] virtual const symbols::Module* executable_file() const { return nullptr; }

  // Each address is asked for once. It is a ledger address inside that module.
  virtual void want(uint32_t module, uint64_t address) = 0;
  // An address in no module, to be named from the process's perf map.
  virtual void want_generated(uint64_t address) = 0;
  // Reads what is new in that map, and gives the addresses that were asked for and have other code now.
  virtual std::vector<uint64_t> replaced_generated() { return {}; }
  // Hands what was wanted since the last call to the symbolizer's thread. `last`: the image has ended.
  virtual void submit(bool last) = 0;
  // Gives the submitted addresses that are still waiting a function's name from the module's own symbol table, since
  // opening debug information may take seconds. Their full names follow, and replace these.
  virtual void name_provisionally() {}
  // Runs the job on the symbolizer's thread, unless the module's file could not be opened.
  using Inspection = std::function<void(symbols::Module&, symbols::DebugFiles&)>;
  virtual void inspect(uint32_t module, Inspection job) = 0;

  // Runs the job on the symbolizer's thread, after all that was submitted, with the names of those addresses.
  using CodeAt = std::function<NamedCode(uint64_t address)>;
  virtual void with_names(std::function<void(const CodeAt&)> job) = 0;

  // Runs the job there too. Its notes follow those of the earlier jobs. The spans of variables are ledger addresses.
  using VariableAt = std::function<std::optional<symbols::Variable>(uint64_t address, bool with_place)>;
  virtual void add_notes(std::function<std::vector<ledger::Note>(const VariableAt&)> job) = 0;
  // Reads the module's file at once.
  virtual symbols::MemoryHabits habits_of(uint32_t module) = 0;

  // The notes that are ready and have not been taken.
  virtual std::vector<ledger::Note> take() = 0;
  // The executable's, once it is known. Stays empty if the file could not be read.
  [[nodiscard]] virtual std::optional<Digest> digest() const = 0;
  // Once it is idle: the allocator that is linked into the executable under a name of its own, such as "jemalloc".
  [[nodiscard]] virtual std::optional<std::string> embedded_allocator() const = 0;
  // Nothing that was submitted is still being worked on.
  [[nodiscard]] virtual bool is_idle() const = 0;

  // Writes a byte copy of the executable as it was when the image began. Throws Error, which names `path`.
  virtual void copy_executable(int fd, const std::filesystem::path& path) const = 0;
};

class Symbolizer {
 public:
  struct SharedState;
  explicit Symbolizer(std::shared_ptr<symbols::DebugFiles> debug_files);

  // `pid` is as /proc lists the process, and `own_pid` the process's, which names its perf map.
  // Opens the executable at once.
  std::unique_ptr<ImageSymbolizer> begin_image(pid_t pid, pid_t own_pid, const std::string& executable);
  // Calls `done` on the symbolizer's thread, after all that has been submitted.
  void when_named(std::function<void()> done);

 private:
  std::shared_ptr<SharedState> run_;
};

}  // namespace tinyprof::runner
