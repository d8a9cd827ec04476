// Writes a ledger, in the encoding that its name asks for.
#pragma once

#include <filesystem>
#include <memory>

#include "shared/ledger/io/output.h"
#include "shared/ledger/sink.h"

namespace tinyprof::ledger {

enum class Encoding : uint8_t { packed, jsonl, jsonl_zstd };

// By the name's ending: `.jsonl`, `.jsonl.zst`, otherwise packed.
Encoding encoding_for(const std::filesystem::path& path);

// Holds little memory until it is given much: a run has thousands of writers.
// Any call may throw Error, as when the disk is full; what was written before then still opens.
class Writer : public Sink {
 public:
  // Puts everything given so far into the file, where a reader can see it.
  virtual void flush() = 0;
};

// Creates or empties the file. The path `-` is standard output.
std::unique_ptr<Writer> open_writer(const std::filesystem::path& path, Encoding encoding);
std::unique_ptr<Writer> open_writer(Output output, Encoding encoding);

}  // namespace tinyprof::ledger
