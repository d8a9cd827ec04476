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

}  // namespace tinyprof::symbols
