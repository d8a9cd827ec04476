// The reports of this folder. See docs/ranking.md and docs/regressions.md.
#pragma once

#include "analyzer/cli/command.h"

namespace tinyprof::analyzer {

Command top_command();
Command diff_command();
Command check_command();

}  // namespace tinyprof::analyzer
