// The exports that other tools read. Each writes to the file that --output names. See docs/exports.md.
#pragma once

#include "analyzer/cli/command.h"

namespace tinyprof::analyzer {

void export_html(const Invocation& invocation);
void export_pprof(const Invocation& invocation);
void export_perfetto(const Invocation& invocation);

}  // namespace tinyprof::analyzer
