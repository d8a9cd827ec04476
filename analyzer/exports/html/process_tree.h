// Puts the images of a run in the order of their tree.
#pragma once

#include <cstdint>
#include <vector>

#include "shared/support/receipt.h"

namespace tinyprof::analyzer::html {

struct TreePlace {
  size_t index = 0;
  uint32_t depth = 0;  // An exec keeps the depth of the image that it replaced.
};

// `processes` is in order of appearance.
std::vector<TreePlace> in_tree_order(const std::vector<Receipt::Process>& processes);

}  // namespace tinyprof::analyzer::html
