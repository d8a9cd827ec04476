// The HTML file: the script and the style that the build has bundled, around a page's data.
#pragma once

#include <filesystem>

#include "analyzer/exports/html/page.h"
#include "analyzer/render/output.h"

namespace tinyprof::analyzer::html {

class Document {
 public:
  // Throws Error, also if this build has no page. So make it before the long work.
  explicit Document(const std::filesystem::path& file);

  void write(const PageData& page);

 private:
  Output out_;
};

}  // namespace tinyprof::analyzer::html
