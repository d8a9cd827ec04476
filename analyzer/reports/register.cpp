#include "analyzer/reports/reports.h"

namespace tinyprof::analyzer {

void register_reports(Registry& registry) {
  registry.commands = {overview_command(),    validate_command(),   processes_command(), roots_command(),
                       allocations_command(), operations_command(), operation_command()};
  registry.export_formats = {folded_format(), jsonl_format()};
}

}  // namespace tinyprof::analyzer
