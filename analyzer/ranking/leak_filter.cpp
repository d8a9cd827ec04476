#include "analyzer/ranking/leak_filter.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "analyzer/ranking/runtime_blocks.h"
#include "analyzer/ranking/stack_matcher.h"
#include "shared/support/error.h"
#include "shared/support/file.h"
#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr uint64_t max_file_bytes = uint64_t{1} << 20;

void take_leak(StackCosts& row, Profile& profile, LeakFilter::Taken& taken) {
  const uint64_t bytes = std::exchange(row.costs[Cost::leaked], 0);
  const uint64_t blocks = std::exchange(row.costs.leaked_blocks, 0);
  profile.totals[Cost::leaked] -= bytes;
  profile.totals.leaked_blocks -= blocks;
  checked_add(taken.bytes, bytes);
  taken.blocks += blocks;
}

std::string describe(LeakFilter::Taken taken) {
  return fmt::format("{} in {} block{}", format_bytes(taken.bytes), format_count(taken.blocks),
                     taken.blocks == 1 ? "" : "s");
}

}  // namespace

LeakFilter::LeakFilter(const Invocation& invocation) : keeps_runtime_(invocation.has("--runtime-leaks")) {
  for (const std::string& path : invocation.values("--suppressions")) read(path);
  suppressed_.resize(patterns_.size());
}

void LeakFilter::read(const std::string& path) {
  std::string content = read_text_file(path, max_file_bytes);
  std::ranges::replace(content, '\r', '\n');
  std::istringstream lines(content);
  size_t number = 0;
  for (std::string text; std::getline(lines, text);) {
    ++number;
    const std::string_view line = trim(text);
    if (line.empty() || line.starts_with('#')) continue;
    const size_t colon = line.find(':');
    const std::string_view pattern = colon == std::string_view::npos ? "" : trim(line.substr(colon + 1));
    const std::string place = fmt::format("{}:{}", path, number);
    if (pattern.empty() || trim(line.substr(0, colon)) != "leak") {
      throw Error("InvalidSuppression", fmt::format("expected leak:PATTERN, not \"{:.80}\"", line), place);
    }
    patterns_.emplace_back(pattern);
  }
}

void LeakFilter::suppress(const Ledger& ledger, Profile& profile) {
  if (patterns_.empty()) return;
  StackMatcher matcher(ledger, patterns_);
  for (StackCosts& row : profile.stacks) {
    if (row.costs.leaked_blocks == 0) continue;
    if (const auto pattern = matcher.match(row.stack)) take_leak(row, profile, suppressed_[*pattern]);
  }
}

void LeakFilter::set_runtime_apart(const Ledger& ledger, Profile& profile) {
  if (keeps_runtime_) return;
  for (StackCosts* row : runtime_leaks(ledger, profile)) take_leak(*row, profile, runtime_);
}

LeakFilter::Taken LeakFilter::suppressed() const {
  Taken sum;
  for (const Taken& taken : suppressed_) sum = {sum.bytes + taken.bytes, sum.blocks + taken.blocks};
  return sum;
}

void LeakFilter::write(Output& out, Format format) const {
  if (format == Format::jsonl) {
    for (size_t i = 0; i < patterns_.size(); ++i) {
      Row(out, format, "suppression")
          .text("pattern", patterns_[i])
          .number("bytes", suppressed_[i].bytes)
          .number("blocks", suppressed_[i].blocks);
    }
    if (runtime_.blocks == 0) return;
    Row(out, format, "runtime_blocks").number("bytes", runtime_.bytes).number("blocks", runtime_.blocks);
    return;
  }
  if (!patterns_.empty()) {
    const auto used = std::ranges::count_if(suppressed_, [](const Taken& taken) { return taken.blocks != 0; });
    const std::string line =
        fmt::format("Leaks suppressed: {}, by {} of {} rules", describe(suppressed()), used, patterns_.size());
    out.print("{}\n", out.styled(Style::faint, line));
  }
  if (runtime_.blocks == 0) return;
  const std::string line =
      fmt::format("Set apart: {} that the runtime keeps (--runtime-leaks lists them)", describe(runtime_));
  out.print("{}\n", out.styled(Style::faint, line));
}

}  // namespace tinyprof::analyzer
