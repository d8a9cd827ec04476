// The reports of this folder, one to a file. See docs/reports.md.
#pragma once

#include "analyzer/cli/command.h"
#include "analyzer/replay/dangling.h"

namespace tinyprof::analyzer {

Command overview_command();
Command validate_command();
Command processes_command();
Command roots_command();
Command allocations_command();
Command operations_command();
Command operation_command();

ExportFormat folded_format();
ExportFormat jsonl_format();

// v3's report of each missing parent, which goes with the refusal.
void write_dangling_parents(const Invocation& invocation, const DanglingParents::Evidence& evidence);

}  // namespace tinyprof::analyzer
