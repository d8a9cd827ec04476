// Recognises an allocator that is linked into an executable under a name of its own, so that no hook sees its calls.
#pragma once

#include <optional>
#include <string>

#include "shared/symbols/module.h"

namespace tinyprof::runner {

// "jemalloc", "mimalloc", "Go's runtime" and their like.
std::optional<std::string> find_embedded_allocator(symbols::Module& executable);

}  // namespace tinyprof::runner
