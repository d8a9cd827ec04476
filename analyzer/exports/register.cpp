// Registers the export formats that other tools read.
#include "analyzer/exports/exports.h"
#include "analyzer/ranking/flags.h"

namespace tinyprof::analyzer {

void register_exports(Registry& registry) {
  const Flag compression{
      "--compression", "KIND", "For perfetto: zstd needs Perfetto 58 or later", "zstd", {"zstd", "gzip", "none"}};
  registry.export_formats.push_back({"html", "one page that works offline", with_site_flags({}), export_html});
  registry.export_formats.push_back({"pprof", "a heap profile for pprof, Parca and Pyroscope",
                                     with_filter_flags({exported_cost_flag(), cost_moment_flag()}), export_pprof});
  registry.export_formats.push_back({"perfetto", "a trace of processes, files, compiler phases and memory",
                                     with_filter_flags({compression}), export_perfetto});
}

}  // namespace tinyprof::analyzer
