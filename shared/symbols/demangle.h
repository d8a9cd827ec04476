// Turns C++ and Rust symbols into the names that their authors wrote.
#pragma once

#include <string>

namespace tinyprof::symbols {

// A name that is not mangled comes back as it is.
std::string demangle(const char* symbol);

}  // namespace tinyprof::symbols
