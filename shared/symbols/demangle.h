// Turns C++ and Rust symbols into the names that their authors wrote.
#pragma once

#include <string>
#include <string_view>

namespace tinyprof::symbols {

// A name that is not mangled comes back as it is, and so does one that would take too much stack or time. One that is
// too long to print is cut, with "..." for the rest.
std::string demangle(const char* symbol);

inline bool is_mangled(std::string_view symbol) { return symbol.starts_with("_Z") || symbol.starts_with("_R"); }

// The same without the symbol's version, and with the compiler's copies and pieces of a function (f.isra.0, f.cold)
// named as the function itself.
std::string function_name(std::string_view symbol);

}  // namespace tinyprof::symbols
