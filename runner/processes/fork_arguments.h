// A forked image has its parent's command line. Repeating a long one would make a script that forks once for each of
// its arguments cost their square, so the child then refers to the image that has it.
#pragma once

#include <string>
#include <vector>

#include "shared/ledger/model/notes.h"

namespace tinyprof::runner {

bool is_too_long_to_repeat(const std::vector<std::string>& argv);

// Sets `argv` and `argv_image`.
void inherit_arguments(ledger::ProcessNote& child, const ledger::ImageIdentity& parent);

}  // namespace tinyprof::runner
