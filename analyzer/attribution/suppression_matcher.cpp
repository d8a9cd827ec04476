#include "analyzer/attribution/suppression_matcher.h"

#include <algorithm>
#include <map>

#include "shared/attribution/pattern.h"

namespace tinyprof::analyzer {
namespace {

// What LeakSanitizer calls the innermost frame.
std::string_view sanitizer_name(Call call) {
  if (call == Call::operator_new) return "operator new(unsigned long)";
  if (call == Call::operator_new_array) return "operator new[](unsigned long)";
  return call == Call::unknown || call == Call::annotated ? "" : name_of(call);
}

}  // namespace

SuppressionMatcher::SuppressionMatcher(const ReplayResult& ledger, const CalledFunctions& called,
                                       std::span<const Suppression> rules)
    : ledger_(ledger), called_(called), rules_(rules) {
  std::map<FramePattern, uint32_t> numbers;
  for (size_t rule = 0; rule < rules.size(); ++rule) {
    if (!rules[rule].is_memcheck()) {
      patterns_.push_back(rules[rule].name);
      rule_of_pattern_.push_back(rule);
      continue;
    }
    Entry& entry = entries_.emplace_back(Entry{rule, {}});
    for (const FramePattern& pattern : rules[rule].frames) {
      const auto [number, added] = numbers.try_emplace(pattern, line_matchers_.size());
      if (added) line_matchers_.emplace_back(pattern);
      entry.lines.push_back(pattern.kind == FramePattern::Kind::any_frames ? any_frames : number->second);
    }
  }
  if (!patterns_.empty()) stacks_.emplace(ledger, patterns_);

  for (size_t index = 0; index < call_count; ++index) {
    const auto call = static_cast<Call>(index);
    const auto found = std::ranges::find_if(
        patterns_, [&](const std::string& pattern) { return matches_part(pattern, sanitizer_name(call)); });
    if (found != patterns_.end()) rule_of_call_[index] = rule_of_pattern_[found - patterns_.begin()];
    if (entries_.empty()) continue;
    for (std::vector<MemcheckFrame>& possibility : memcheck_frames_of(call)) {
      FrameList& list = frames_of_call_[index].emplace_back();
      for (MemcheckFrame& frame : possibility) list.push_back(add_frame(std::move(frame)));
    }
  }
}

std::optional<size_t> SuppressionMatcher::match(StackIndex stack, LeakKinds kinds) {
  const std::optional<size_t> rule = match_pattern(stack);
  return rule ? rule : match_memcheck(stack, kinds);
}

std::optional<size_t> SuppressionMatcher::match_pattern(StackIndex stack) {
  if (!stacks_) return std::nullopt;
  const CalledFunctions::Calls calls = called_.of(stack);
  for (size_t call = 0; call < call_count; ++call) {
    if (calls[call] && rule_of_call_[call]) return rule_of_call_[call];
  }
  const std::optional<size_t> pattern = stacks_->match(stack);
  return pattern ? std::optional(rule_of_pattern_[*pattern]) : std::nullopt;
}

std::optional<size_t> SuppressionMatcher::match_memcheck(StackIndex stack, LeakKinds kinds) {
  if (entries_.empty()) return std::nullopt;
  const std::vector<FrameList> possibilities = frames_of(stack);
  for (const Entry& entry : entries_) {
    if (!rules_[entry.rule].kinds.includes(kinds)) continue;
    if (std::ranges::any_of(possibilities, [&](const FrameList& frames) { return matches(entry, frames); }))
      return entry.rule;
  }
  return std::nullopt;
}

std::vector<SuppressionMatcher::FrameList> SuppressionMatcher::frames_of(StackIndex stack) {
  std::vector<FrameList> possibilities;
  const CalledFunctions::Calls calls = called_.of(stack);
  for (size_t call = 0; call < call_count; ++call) {
    if (calls[call]) std::ranges::copy(frames_of_call_[call], std::back_inserter(possibilities));
  }
  for (const uint64_t address : ledger_.stacks.frames(stack)) {
    const FrameList& frames = frames_at(address);
    for (FrameList& list : possibilities) list.insert(list.end(), frames.begin(), frames.end());
  }
  return possibilities;
}

const SuppressionMatcher::FrameList& SuppressionMatcher::frames_at(uint64_t address) {
  const auto [entry, added] = frames_at_.try_emplace(address);
  if (!added) return entry->second;
  const ledger::SourceFrame unnamed;
  std::span<const ledger::SourceFrame> frames = ledger_.names.known_frames(address);
  if (frames.empty()) frames = {&unnamed, 1};
  for (const ledger::SourceFrame& frame : frames) {
    entry->second.push_back(
        add_frame(MemcheckFrame::of(frame, ledger_.names.module_path(address), &frame != &frames.back())));
  }
  return entry->second;
}

uint32_t SuppressionMatcher::add_frame(MemcheckFrame frame) {
  frames_.push_back(std::move(frame));
  return static_cast<uint32_t>(frames_.size() - 1);
}

// The lines must match from the innermost frame on, and may end before the stack does. After a mismatch it is enough to
// let the last `...` take one frame more.
bool SuppressionMatcher::matches(const Entry& entry, const FrameList& frames) {
  size_t retry_line = 0;  // The line after the last `...`, or 0.
  size_t retry_frame = 0;
  for (size_t line = 0, frame = 0; line < entry.lines.size();) {
    if (entry.lines[line] == any_frames) {
      retry_line = ++line;
      retry_frame = frame;
    } else if (frame < frames.size() && line_matches(entry.lines[line], frames[frame])) {
      ++line;
      ++frame;
    } else if (retry_line != 0 && frame < frames.size()) {
      line = retry_line;
      frame = ++retry_frame;
    } else {
      return false;
    }
  }
  return true;
}

bool SuppressionMatcher::line_matches(uint32_t line, uint32_t frame) {
  const auto [result, added] = results_.try_emplace({line, frame});
  if (added) result->second = line_matchers_[line].matches(frames_[frame]);
  return result->second;
}

}  // namespace tinyprof::analyzer
