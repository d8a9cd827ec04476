// Opens a ledger file. A reader finds the encoding from the content, and a writer from the name.
#pragma once

#include <filesystem>
#include <memory>

#include "shared/ledger/io/output.h"
#include "shared/ledger/io/reader.h"

namespace tinyprof::ledger {

// The path `-` is standard input. Throws Error for a missing, empty or foreign file.
std::unique_ptr<Reader> open_reader(const std::filesystem::path& path);

enum class Encoding : uint8_t { packed, jsonl, jsonl_zstd };

// By the name's ending: `.jsonl`, `.jsonl.zst`, otherwise packed.
Encoding encoding_for(const std::filesystem::path& path);

// Creates or empties the file. The path `-` is standard output.
std::unique_ptr<Writer> open_writer(const std::filesystem::path& path, Encoding encoding);
std::unique_ptr<Writer> open_writer(FileOutput output, Encoding encoding);

// FILE.exe, the copy of the recorded program that v3 keeps beside the ledger FILE.
std::filesystem::path executable_copy_of(const std::filesystem::path& ledger);

// Whether FILE is a ledger, and FILE.exe has the digest that it gives. Any other FILE.exe is not ours to replace.
bool owns_executable_copy(const std::filesystem::path& ledger);

}  // namespace tinyprof::ledger
