#include "runner/base/messages.h"
#include "runner/catalog/artifacts.h"
#include "runner/catalog/catalog.h"
#include "runner/modes/modes.h"
#include "runner/rounds/rounds.h"
#include "shared/symbols/debug_files.h"

namespace tinyprof::runner {

int run(Options options) {
  set_quiet(options.quiet);
  if (options.collect_for != 0) return collect_for(options);
  if (!options.control.empty()) return control_recording(options.control, options.request);
  if (!options.attach.empty()) return record_running_process(options);
  if (options.catalog.list) {
    print_workloads(read_catalog(options.catalog.file), options);
    return 0;
  }

  Plan plan{{}, {options.arguments, options.cwd, options.environment}};
  if (options.catalog.workload) {
    const Catalog catalog = read_catalog(options.catalog.file);
    const Workload& workload = catalog.find(*options.catalog.workload);
    plan = plan_workload(catalog, workload, options);
    if (!options.timeout) options.timeout = workload.timeout;
  }
  add_bench_controls(options.bench, plan.command);
  if (options.dry_run) {
    print_plan(plan, options);
    return 0;
  }
  // It may start a process, so it comes before the runner adopts the command's orphans.
  if (options.debuginfod) symbols::require_debuginfod();
  return options.startup.rounds > 0 ? run_rounds(options, plan) : run_once(options, plan);
}

}  // namespace tinyprof::runner
