// Turns a workload and the command line into what is run.
#pragma once

#include "runner/catalog/catalog.h"

namespace tinyprof::runner {

// Says where the plan differs from what was asked for. Throws Error.
Plan plan_workload(const Catalog& catalog, const Workload& workload, const Options& options);

}  // namespace tinyprof::runner
