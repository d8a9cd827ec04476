// The table of names that one process's part of the page refers to.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzer/exports/numbering.h"

namespace tinyprof::analyzer::html {

class Strings {
 public:
  uint32_t index(const std::string& text) {
    return numbers_.of(text, [&](uint32_t) { texts_.push_back(text); }) - 1;
  }
  [[nodiscard]] const std::vector<std::string>& texts() const { return texts_; }

 private:
  Numbering<std::string> numbers_;
  std::vector<std::string> texts_;
};

}  // namespace tinyprof::analyzer::html
