#include "shared/symbols/demangle.h"

#include <cstdlib>
#include <memory>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace tinyprof::symbols {

std::string demangle(const char* symbol) {
  const std::unique_ptr<char, decltype(&std::free)> name(cplus_demangle(symbol, DMGL_AUTO | DMGL_PARAMS), &std::free);
  return name ? name.get() : symbol;
}

std::string function_name(std::string_view symbol) {
  // Cutting at any dot would damage Rust's symbols, and OpenMP's f._omp_fn.0 is a function of its own.
  for (const std::string_view suffix :
       {"@", ".cold", ".constprop.", ".isra.", ".llvm.", ".localalias", ".lto_priv.", ".part.", ".__uniq."}) {
    const size_t at = symbol.rfind(suffix);
    if (at == std::string_view::npos || at == 0 || symbol[at - 1] == '.') continue;
    symbol = symbol.substr(0, symbol.find(suffix));
  }
  return demangle(std::string(symbol).c_str());
}

}  // namespace tinyprof::symbols
