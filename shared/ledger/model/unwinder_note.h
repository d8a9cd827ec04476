// Says which unwinder took an image's stacks. A ledger without this note has the fast one's.
#pragma once

#include <string>
#include <string_view>

#include "shared/base/fields.h"

namespace tinyprof::ledger {

// At the image's end, if libunwind was asked for. The two differ if the process could not load it.
struct UnwinderNote {
  static constexpr std::string_view topic = "unwinder";
  std::string asked;  // As --unwinder names them.
  std::string used;
  TINYPROF_FIELDS(asked, used);
};

}  // namespace tinyprof::ledger
