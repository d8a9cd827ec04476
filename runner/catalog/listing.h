// What --list and --dry-run print. No command runs, so these go to standard output.
#pragma once

#include "runner/catalog/catalog.h"

namespace tinyprof::runner {

void print_workloads(const Catalog& catalog, const Options& options);
void print_plan(const Plan& plan, const Options& options);

}  // namespace tinyprof::runner
