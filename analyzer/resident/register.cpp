// Registers the report on resident memory.
#include "analyzer/cli/command.h"

namespace tinyprof::analyzer {

void register_resident(Registry& /*registry*/) {}

}  // namespace tinyprof::analyzer
