// Opens a ledger file. A reader finds the encoding from the content, and a writer from the name.
#pragma once

#include <filesystem>
#include <memory>

#include "shared/ledger/io/output.h"
#include "shared/ledger/io/reader.h"
#include "shared/ledger/io/writer.h"

namespace tinyprof::ledger {

// The path `-` is standard input. Throws Error for a missing, empty or foreign file.
std::unique_ptr<Reader> open_reader(const std::filesystem::path& path);

enum class Encoding : uint8_t { packed, jsonl, jsonl_zstd };

// By the name's ending: `.jsonl`, `.jsonl.zst`, otherwise packed.
Encoding encoding_for(const std::filesystem::path& path);

// Creates or empties the file. The path `-` is standard output.
std::unique_ptr<Writer> open_writer(const std::filesystem::path& path, Encoding encoding);
std::unique_ptr<Writer> open_writer(Output output, Encoding encoding);

}  // namespace tinyprof::ledger
