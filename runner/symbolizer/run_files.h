// Finds the files that a process runs, as it sees them, and keeps them for the other processes of the run.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "shared/base/digest.h"
#include "shared/ledger/model/notes.h"
#include "shared/proc/memory.h"
#include "shared/symbols/files/held_file.h"
#include "shared/symbols/module.h"

namespace tinyprof::runner {

// The mapping's entry in /proc/PID/map_files.
std::filesystem::path link_to_file(pid_t pid, const proc::Mapping& mapping);

// The process behind an image.
struct ImageOwner {
  pid_t pid = 0;
  pid_t own_pid = 0;
  std::string executable;
  int64_t begun_unix_ns = 0;
};

// A process's executable file, which need not be an ELF file that we can read.
class Executable {
 public:
  explicit Executable(const std::filesystem::path& path) : file_(path) {}
  // Computed by the first call, from any thread. Empty if the file was overwritten before that.
  const std::optional<Digest>& digest();
  // Found by the first call, from any thread. `module` is this file's, or null if it is no ELF file that we read.
  const std::optional<std::string>& embedded_allocator(symbols::Module* module);
  [[nodiscard]] symbols::HeldFile& file() { return file_; }

 private:
  symbols::HeldFile file_;
  std::once_flag hashed_;
  std::optional<Digest> digest_;
  std::once_flag searched_;
  std::optional<std::string> embedded_allocator_;
};

// For one thread. It holds no descriptor. A file that cannot be found, or may be another than the one that the
// process loaded, gives null.
class RunFiles {
 public:
  std::shared_ptr<Executable> executable(const ImageOwner& owner);
  std::shared_ptr<symbols::Module> module(const ImageOwner& owner, const ledger::ModuleNote& note);
  std::shared_ptr<symbols::Module> module_of(Executable& executable);

 private:
  struct Kept {
    std::shared_ptr<symbols::Module> module;
    uint64_t last_use = 0;
  };

  std::shared_ptr<symbols::Module> open_module(const ImageOwner& owner, const ledger::ModuleNote& note);
  std::shared_ptr<symbols::Module> keep(std::unique_ptr<symbols::ElfFile> elf, pid_t pid, const std::string& path);
  void forget_unused();

  std::map<symbols::FileVersion, std::shared_ptr<Executable>> executables_;
  std::map<symbols::FileVersion, Kept> modules_;
  std::map<std::pair<std::string, std::string>, symbols::FileVersion> by_path_and_build_id_;
  uint64_t uses_ = 0;
};

}  // namespace tinyprof::runner
