// The packets that tell a reader what the trace is.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "analyzer/exports/perfetto/sequence.h"

namespace tinyprof::analyzer::perfetto {

// Our extension's description, the versions and the clocks. They come first.
void write_preamble(Sequence& sequence);

// The key is given the prefix `tinyprof.`.
void write_attribute(Sequence& sequence, const std::string& key, const std::variant<int64_t, std::string>& value);

}  // namespace tinyprof::analyzer::perfetto
