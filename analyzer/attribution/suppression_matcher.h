// Finds the suppression, of either format, that covers the blocks of a stack.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analyzer/attribution/memcheck_frames.h"
#include "analyzer/attribution/stack_matcher.h"
#include "analyzer/attribution/suppression_file.h"
#include "analyzer/costs/called_functions.h"

namespace tinyprof::analyzer {

// For a ledger that has been replayed. Its arguments must outlive it.
class SuppressionMatcher {
 public:
  SuppressionMatcher(const ReplayResult& ledger, const CalledFunctions& called, std::span<const Suppression> rules);
  SuppressionMatcher(const SuppressionMatcher&) = delete;

  // The index of a rule that matches the stack and is for all of these kinds.
  std::optional<size_t> match(StackIndex stack, LeakKinds kinds);
  // The same among memcheck's rules alone.
  std::optional<size_t> match_memcheck(StackIndex stack, LeakKinds kinds);

 private:
  static constexpr uint32_t any_frames = UINT32_MAX;

  struct Entry {
    size_t rule = 0;
    std::vector<uint32_t> lines;  // Indexes into `line_matchers_`, or `any_frames`.
  };
  using FrameList = std::vector<uint32_t>;  // Indexes into `frames_`, innermost first.

  std::optional<size_t> match_pattern(StackIndex stack);
  std::vector<FrameList> frames_of(StackIndex stack);
  const FrameList& frames_at(uint64_t address);
  uint32_t add_frame(MemcheckFrame frame);
  bool matches(const Entry& entry, const FrameList& frames);
  bool line_matches(uint32_t line, uint32_t frame);

  const ReplayResult& ledger_;
  const CalledFunctions& called_;
  std::span<const Suppression> rules_;

  // LeakSanitizer's rules.
  std::vector<std::string> patterns_;
  std::vector<size_t> rule_of_pattern_;
  std::optional<StackMatcher> stacks_;
  std::array<std::optional<size_t>, call_count> rule_of_call_;

  // memcheck's.
  std::vector<Entry> entries_;
  std::vector<FrameMatcher> line_matchers_;  // One for each distinct line.
  std::vector<MemcheckFrame> frames_;
  std::array<std::vector<FrameList>, call_count> frames_of_call_;
  absl::flat_hash_map<uint64_t, FrameList> frames_at_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, bool> results_;  // By line and frame.
};

}  // namespace tinyprof::analyzer
