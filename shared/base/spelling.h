// Finds what a misspelt name was meant to be.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tinyprof {

// The name that takes the fewest edits to reach, and the first of those. Empty if there are no names.
std::string nearest_name(std::string_view typed, std::span<const std::string> names);

}  // namespace tinyprof
