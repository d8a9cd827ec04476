// `roots --format tree`: for each line of the program, what it asked for and what that cost.
#pragma once

#include <string>

#include "analyzer/cli/command.h"
#include "analyzer/costs/causal_shapes.h"

namespace tinyprof::analyzer {

// Replays the recording and writes the report. Throws Error.
void draw_roots(const Invocation& invocation);

// "9 mmap, 40.0 MiB", or "new 40.0 MiB" for a single call.
std::string calls_text(std::string_view call, uint64_t count, uint64_t bytes);

}  // namespace tinyprof::analyzer
