// A sum of blocks, with the C++ classes that a scan found among them.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "analyzer/costs/cost.h"
#include "analyzer/render/cells.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {

class TypedBlocks {
 public:
  // `type` is empty for blocks of no known class. Throws the Error Overflow.
  void add(Amount amount, std::string_view type) {
    checked_add(amount_.bytes, amount.bytes);
    checked_add(amount_.blocks, amount.blocks);
    if (!type.empty()) bytes_by_class_[std::string(type)] += amount.bytes;
  }

  [[nodiscard]] uint64_t bytes() const { return amount_.bytes; }
  [[nodiscard]] uint64_t blocks() const { return amount_.blocks; }

  // The one with most bytes first.
  [[nodiscard]] std::vector<std::string> classes() const {
    std::vector<std::string> names;
    names.reserve(bytes_by_class_.size());
    for (const auto& [name, bytes] : bytes_by_class_) names.push_back(name);
    std::ranges::stable_sort(names, std::greater<>(),
                             [&](const std::string& name) { return bytes_by_class_.at(name); });
    return names;
  }

  // "100 blocks", "100 blocks (class Page)" or "100 blocks (class Page and 2 more)". Safe for a terminal.
  [[nodiscard]] std::string blocks_text() const {
    constexpr size_t class_width = 48;
    std::string text = count_of(amount_.blocks, "block");
    const std::vector<std::string> names = classes();
    if (names.empty()) return text;
    return fmt::format("{} (class {}{})", text, clipped(terminal_safe(names.front()), class_width),
                       names.size() == 1 ? "" : fmt::format(" and {} more", names.size() - 1));
  }

 private:
  Amount amount_;
  std::map<std::string, uint64_t> bytes_by_class_;
};

}  // namespace tinyprof::analyzer
