// Shorter forms of demangled C++ and Rust names.
#pragma once

#include <string>
#include <string_view>

namespace tinyprof {

// A name for people to read. A short name stays whole. A long one loses its return type and template arguments, and if
// it is still too long, its parameters.
std::string short_name(std::string_view function);

// A name for matching: the scopes and the name alone, "std::vector::push_back". It is the same for every overload and
// instance of a function, inlined or not.
std::string bare_name(std::string_view function);

}  // namespace tinyprof
