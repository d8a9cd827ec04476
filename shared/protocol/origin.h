// How a process image began. The values are stored in rings: only append.
#pragma once

#include <cstdint>

#include "shared/freestanding/enum_names.h"

namespace tinyprof {

enum class Origin : uint32_t {
  exec,
  fork,
  attach,
  unknown,  // A ledger from another writer.
};

constexpr auto names_of(Origin) { return name_list("exec", "fork", "attach", ""); }

}  // namespace tinyprof
