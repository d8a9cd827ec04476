// Turns what the agent reports of files and compilers into notes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runner/base/destination.h"
#include "runner/rings/ring_reader.h"
#include "shared/ledger/model/event.h"
#include "shared/protocol/records.h"

namespace tinyprof::runner {

// Where compilers leave the time traces that we asked for: an absolute path. Throws Error if it is too long for the
// agent.
std::filesystem::path trace_folder_in(const std::filesystem::path& recording);

// That folder exists as long as this does.
class TraceFolder {
 public:
  // Throws Error.
  explicit TraceFolder(const Folder& recording);
  TraceFolder(const TraceFolder&) = delete;
  TraceFolder& operator=(const TraceFolder&) = delete;
  ~TraceFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  const Folder& recording_;
  std::filesystem::path path_;  // As the agents know it.
};

// The same for every image of a run.
struct FileSettings {
  bool files = false;
  std::unique_ptr<TraceFolder> trace_folder;  // Null without --compiler-traces.
  uint64_t run_start_monotonic_ns = 0;
  uint64_t run_start_unix_ns = 0;

  // For the start of each ledger. None if both flags are off.
  [[nodiscard]] std::optional<ledger::Note> note() const;
};

// For one image.
class FileJournal {
 public:
  // `settings` must outlive it.
  explicit FileJournal(const FileSettings& settings) : settings_(settings) {}

  // Takes a message of Topic::file, whatever the program may have written over it.
  std::optional<ledger::Note> take(const Record& record);
  // Once the image has ended, when its time traces are whole: their phases, or why there are none. Removes the traces
  // that are in our folder.
  std::vector<ledger::Note> finish(uint64_t image_start_ns);

 private:
  const FileSettings& settings_;
  std::vector<std::pair<std::string, std::filesystem::path>> traces_;  // With their backends.
};

}  // namespace tinyprof::runner
