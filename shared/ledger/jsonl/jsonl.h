// The JSONL encoding: v3, with what it lacks in extra keys.
#pragma once

#include <memory>

#include "shared/ledger/io/input.h"
#include "shared/ledger/io/output.h"
#include "shared/ledger/io/reader.h"

namespace tinyprof::ledger::jsonl {

std::unique_ptr<Reader> make_reader(std::unique_ptr<Input> input);
std::unique_ptr<Writer> make_writer(FileOutput output, bool compressed);

}  // namespace tinyprof::ledger::jsonl
