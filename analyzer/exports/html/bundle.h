// The page's script and style, which the build bundles from web/.
#pragma once

#include <string_view>

namespace tinyprof::analyzer::html {

struct Bundle {
  std::string_view script;
  std::string_view style;
};

// Throws the Error PageNotBuilt, which says what the build lacked.
Bundle embedded_bundle();

}  // namespace tinyprof::analyzer::html
