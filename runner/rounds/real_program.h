// Tells the program that is to be measured from the launchers and helpers around it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shared/proc/process.h"

namespace tinyprof::runner {

// `living` has parents before their children. If `name` is not empty, only processes of that name count.
std::optional<proc::Process> real_program(const std::vector<proc::Process>& living, const std::string& name);

}  // namespace tinyprof::runner
