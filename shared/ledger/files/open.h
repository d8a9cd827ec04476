// Opens a ledger file. A reader finds the encoding from the content, and a writer from the name.
#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "shared/ledger/io/output.h"
#include "shared/ledger/io/reader.h"

namespace tinyprof::ledger {

namespace packed {
class LedgerFiles;
}
// The ledgers that are kept open, so that each reading finds the same events although the recorder drops some.
using HeldLedgers = std::map<std::filesystem::path, std::shared_ptr<packed::LedgerFiles>>;

// The path `-` is standard input. Throws Error for a missing, empty or foreign file.
// A ledger that has several files, or has lost its first, is added to `held`.
std::unique_ptr<Reader> open_reader(const std::filesystem::path& path, HeldLedgers* held = nullptr);

// None in a pipe, and in whatever is no packed ledger. Throws Error.
enum class Checkpoints : uint8_t { none, some, in_place_of_past };
Checkpoints checkpoints_in(const std::filesystem::path& path);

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
