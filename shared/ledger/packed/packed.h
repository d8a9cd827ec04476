// The packed encoding: checksummed zstd chunks of columns. docs/ledger.md has the layout.
#pragma once

#include <memory>
#include <string_view>

#include "shared/ledger/io/input.h"
#include "shared/ledger/io/output.h"
#include "shared/ledger/io/reader.h"

namespace tinyprof::ledger::packed {

// As in PNG, the first byte is no text, and the line ends show a transfer that rewrote them.
inline constexpr std::string_view magic = "\x89tinyprof\r\n\x1A";

std::unique_ptr<Reader> make_reader(std::unique_ptr<Input> input);
std::unique_ptr<Writer> make_writer(FileOutput output);

}  // namespace tinyprof::ledger::packed
