// Searches DWARF for an inlined call of some functions, in only those units that can have one.
#pragma once

#include <elfutils/libdw.h>

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "shared/freestanding/span.h"
#include "shared/symbols/split_units.h"

namespace tinyprof::symbols {

struct FunctionEntry {
  Dwarf_Die unit;  // With -gsplit-dwarf, the skeleton.
  // Its out-of-line instance. GCC gives none to a function that has the same code as another, as new[] and new often
  // do.
  std::optional<Dwarf_Die> function;
  std::string symbol;  // Demangled. It stands in for a missing instance.
};

struct InlinedCall {
  Dwarf_Die call;
  Dwarf_Die caller;  // The out-of-line function that holds it.
};

// The first inlined call of one of `functions` in a caller that is none of them, nor a piece or a clone of one, and for
// whose first range of code `counts` is true.
std::optional<InlinedCall> find_inlined_call(Dwarf* dwarf, SplitUnits& split, std::span<const FunctionEntry> functions,
                                             const std::function<bool(Span)>& counts);

}  // namespace tinyprof::symbols
