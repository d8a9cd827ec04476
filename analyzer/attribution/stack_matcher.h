// Finds which of some patterns a stack has, in the function, file or module of any frame.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "analyzer/replay/result.h"

namespace tinyprof::analyzer {

class StackMatcher {
 public:
  // Both must outlive it. The patterns are those of matches_part.
  StackMatcher(const ReplayResult& ledger, std::span<const std::string> patterns);

  // The index of the first pattern that matches the innermost frame that any matches.
  std::optional<size_t> match(StackIndex stack);

 private:
  static constexpr uint32_t no_match = UINT32_MAX;
  static constexpr uint32_t not_tried = no_match - 1;

  uint32_t match_address(uint64_t address);

  const ReplayResult& ledger_;
  std::span<const std::string> patterns_;
  std::unordered_map<uint64_t, uint32_t> by_address_;
  std::vector<uint32_t> by_node_;  // For the frames from that node outwards.
};

}  // namespace tinyprof::analyzer
