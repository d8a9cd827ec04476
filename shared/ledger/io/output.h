// Where a writer's bytes go, and their compression.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "shared/base/worker_pool.h"
#include "shared/ledger/model/sink.h"

namespace tinyprof::ledger {

class FileOutput {
 public:
  // Writes every byte, or throws Error.
  using Append = std::function<void(std::string_view)>;

  // Creates or empties the file. The path `-` is standard output.
  explicit FileOutput(const std::filesystem::path& path);
  // `name` is for messages.
  FileOutput(Append append, std::filesystem::path name) : name_(std::move(name)), append_(std::move(append)) {}

  // After one failure every call fails, so that the file stays a prefix of the ledger.
  void append(std::string_view bytes);

 private:
  std::filesystem::path name_;
  Append append_;
  bool failed_ = false;
};

// Appends one zstd frame, with its size and checksum. All writers on a thread share the compressor's memory.
void append_zstd_frame(std::string& out, std::string_view content, int level);

// Writes a ledger. Each encoding implements it.
// Holds little memory until it is given much: a run has thousands of writers.
// Any call may throw Error, as when the disk is full; what was written before then still opens.
class Writer : public Sink {
 public:
  // Puts everything given so far into the file, where a reader can see it.
  virtual void flush() = 0;
  // From now on it may leave encoding and compression to these threads, or with null to none. That changes no byte.
  virtual void use_workers(WorkerPool* /*workers*/) {}
};

}  // namespace tinyprof::ledger
