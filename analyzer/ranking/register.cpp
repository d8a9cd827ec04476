// Registers the reports that rank and compare call sites.
#include "analyzer/cli/command.h"

namespace tinyprof::analyzer {

void register_ranking(Registry& /*registry*/) {}

}  // namespace tinyprof::analyzer
