#include "runner/run.h"

#if __has_include("runner/collector/standalone.h")
#include "runner/collector/standalone.h"
#endif
#include "runner/messages.h"
#include "runner/single_run.h"

namespace tinyprof::runner {

int run(Options options) {
  set_quiet(options.quiet);
#if __has_include("runner/collector/standalone.h")
  if (options.collect_for != 0) return collect_for(options.collect_for, options.output);
#endif
  return run_once(options, {{}, {options.arguments, options.cwd, options.environment}});
}

}  // namespace tinyprof::runner
