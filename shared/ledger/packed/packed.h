// The packed encoding: checksummed zstd chunks of columns. docs/ledger.md has the layout.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "shared/ledger/io/input.h"
#include "shared/ledger/io/segments.h"

namespace tinyprof::ledger::packed {

// As in PNG, the first byte is no text, and the line ends show a transfer that rewrote them.
inline constexpr std::string_view magic = "\x89tinyprof\r\n\x1A";

class LedgerFiles;

// For a pipe, which is read in order.
std::unique_ptr<SegmentReader> make_reader(std::unique_ptr<Input> input);
std::unique_ptr<SegmentReader> make_reader(std::shared_ptr<LedgerFiles> files);
// Without `files`, it can add no checkpoint.
std::unique_ptr<SegmentWriter> make_writer(FileOutput output, SegmentFiles files = {});

}  // namespace tinyprof::ledger::packed
