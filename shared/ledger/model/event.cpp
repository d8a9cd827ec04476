#include "shared/ledger/model/event.h"

namespace tinyprof::ledger {

static_assert(sizeof(Event) == 112, "the collector and the replay handle millions of these a second");

}  // namespace tinyprof::ledger
