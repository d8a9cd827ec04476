#include "analyzer/exports/html/document.h"

#include <string>

#include "shared/base/error.h"

#define EMBED(name, file)                                                                             \
  asm(".pushsection .rodata\n" #name ":\n.incbin \"" BUNDLE_DIR "/" file "\"\n.byte 0\n.popsection"); \
  extern "C" [[gnu::visibility("hidden")]] const char name[]  // NOLINT(bugprone-macro-parentheses)

EMBED(tinyprof_page_script, "page.js");
EMBED(tinyprof_page_style, "page.css");
EMBED(tinyprof_page_missing, "missing.txt");

namespace tinyprof::analyzer::html {

namespace {

// The policy forbids every request, whatever the script might do.
constexpr std::string_view page_form = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>tinyprof</title>
<style>{}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="recording">{}</script>
<script>{}</script>
</body>
</html>
)";

}  // namespace

Document::Document(const std::filesystem::path& file) : out_(file) {
  const std::string missing = tinyprof_page_missing;
  if (!missing.empty()) {
    throw Error("PageNotBuilt", "this tinyprof was built without its web page, because " + missing +
                                    "; with npm and Node.js 18 or later installed, configure with "
                                    "-DTINYPROF_WEB=ON and build again, or use --to pprof, perfetto or folded");
  }
}

void Document::write(const PageData& page) {
  out_.print(page_form, std::string_view(tinyprof_page_style), embeddable_json(page),
             std::string_view(tinyprof_page_script));
  out_.finish();
}

}  // namespace tinyprof::analyzer::html
