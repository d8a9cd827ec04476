// Where a writer's bytes go, and their compression.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "shared/support/fd.h"

namespace tinyprof::ledger {

// A regular file is opened for each append, since a run has more writers than descriptors.
class Output {
 public:
  // Creates or empties the file. The path `-` is standard output.
  explicit Output(const std::filesystem::path& path);

  // After one failure every call fails, so that the file stays a prefix of the ledger.
  void append(std::string_view bytes);

 private:
  std::filesystem::path path_;
  Fd stream_;  // A pipe or a device, which would not survive being closed.
  bool failed_ = false;
};

// Appends one zstd frame, with its size and checksum. All writers on a thread share the compressor's memory.
void append_zstd_frame(std::string& out, std::string_view content, int level);

}  // namespace tinyprof::ledger
