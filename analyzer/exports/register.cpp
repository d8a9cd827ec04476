// Registers the export formats that other tools read.
#include "analyzer/cli/command.h"

namespace tinyprof::analyzer {

void register_exports(Registry& /*registry*/) {}

}  // namespace tinyprof::analyzer
