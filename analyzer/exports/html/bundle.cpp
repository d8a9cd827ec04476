#include "analyzer/exports/html/bundle.h"

#include <string>

#include "shared/base/error.h"

#define EMBED(name, file)                                                                             \
  asm(".pushsection .rodata\n" #name ":\n.incbin \"" BUNDLE_DIR "/" file "\"\n.byte 0\n.popsection"); \
  extern "C" [[gnu::visibility("hidden")]] const char name[]  // NOLINT(bugprone-macro-parentheses)

EMBED(tinyprof_page_script, "page.js");
EMBED(tinyprof_page_style, "page.css");
EMBED(tinyprof_page_missing, "missing.txt");

namespace tinyprof::analyzer::html {

Bundle embedded_bundle() {
  const std::string missing = tinyprof_page_missing;
  if (!missing.empty()) {
    throw Error("PageNotBuilt", "this tinyprof was built without its web page, because " + missing +
                                    "; with npm and Node.js 18 or later installed, configure with "
                                    "-DTINYPROF_WEB=ON and build again, or use --to pprof, perfetto or folded");
  }
  return {tinyprof_page_script, tinyprof_page_style};
}

}  // namespace tinyprof::analyzer::html
