#include "analyzer/attribution/leak_filter.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <sstream>

#include "analyzer/attribution/stack_matcher.h"
#include "analyzer/render/rows.h"
#include "shared/attribution/runtime_blocks.h"
#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr uint64_t max_file_bytes = uint64_t{1} << 20;

void take_away(Costs& costs, Cost cost, Amount amount) {
  costs.set(cost, {costs[cost] - amount.bytes, costs.blocks(cost) - amount.blocks});
}

std::vector<Amount> kept_by_runtime(const ReplayResult& ledger, std::span<StackCosts* const> rows, Cost cost) {
  // A profile that is split by thread has several rows for a stack. The rules are for the whole stack.
  std::vector<LiveStack> stacks;
  absl::flat_hash_map<StackIndex, size_t> places;
  for (const StackCosts* row : rows) {
    const auto [place, added] = places.try_emplace(row->stack, stacks.size());
    if (added) {
      const bool has_frames = ledger.stacks[row->stack].leaf != 0;
      stacks.push_back({ledger.stacks[row->stack].id,
                        has_frames ? ledger.stacks.site(row->stack) : 0,
                        has_frames ? ledger.stacks.caller_node(row->stack) : 0,
                        {}});
    }
    stacks[place->second].live += row->costs.amount(cost);
  }
  const auto code_at = [&](uint64_t address) {
    return NamedCode{ledger.names.known_frames(address), ledger.names.module_path(address)};
  };
  std::span<const ledger::EndNote::Unjoined> unjoined;
  if (ledger.end) unjoined = ledger.end->unjoined;
  std::vector<Amount> left = tinyprof::kept_by_runtime(stacks, ledger.stacks.tree(), code_at, unjoined);
  std::vector<Amount> kept;
  for (const StackCosts* row : rows) {
    Amount& of_stack = left[places[row->stack]];
    of_stack -= kept.emplace_back(
        Amount{std::min(of_stack.bytes, row->costs[cost]), std::min(of_stack.blocks, row->costs.blocks(cost))});
  }
  return kept;
}

std::string describe(Amount taken) {
  return fmt::format("{} in {}", format_bytes(taken.bytes), count_of(taken.blocks, "block"));
}

}  // namespace

LeakFilter::LeakFilter(const LeakOptions& options, std::span<const Cost> costs)
    : keeps_runtime_(options.runtime_leaks) {
  for (const Cost cost : costs) {
    if (counts_leaks(cost) && std::ranges::count(costs_, cost) == 0) costs_.push_back(cost);
  }

  for (const std::string& path : options.suppression_files) read(path);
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

void LeakFilter::apply(const ReplayResult& ledger, Profile& profile) {
  for (const Cost cost : costs_) apply(ledger, profile, cost);
}

void LeakFilter::apply(const ReplayResult& ledger, Profile& profile, Cost cost) {
  const auto take = [&](StackCosts& row, Amount amount, Amount& taken) {
    take_away(row.costs, cost, amount);
    take_away(profile.totals, cost, amount);
    if (cost == costs_.front()) taken += amount;
  };
  std::optional<StackMatcher> matcher;
  if (!patterns_.empty()) matcher.emplace(ledger, patterns_);
  std::vector<StackCosts*> rows;
  for (StackCosts& row : profile.stacks) {
    const Amount live = row.costs.amount(cost);
    if (live.blocks == 0) continue;
    if (const auto pattern = matcher ? matcher->match(row.stack) : std::nullopt) {
      take(row, live, suppressed_[*pattern]);
    } else {
      rows.push_back(&row);
    }
  }
  if (keeps_runtime_) return;
  const std::vector<Amount> kept = kept_by_runtime(ledger, rows, cost);
  for (size_t index = 0; index < rows.size(); ++index) take(*rows[index], kept[index], runtime_);
}

Amount LeakFilter::suppressed() const {
  Amount sum;
  for (const Amount taken : suppressed_) sum += taken;
  return sum;
}

void LeakFilter::write(Output& out) const {
  if (!out.is_text()) {
    for (size_t i = 0; i < patterns_.size(); ++i) {
      Row(out, "suppression")
          .text("pattern", patterns_[i])
          .number("bytes", suppressed_[i].bytes)
          .number("blocks", suppressed_[i].blocks);
    }
    if (runtime_.blocks == 0) return;
    Row(out, "runtime_blocks").number("bytes", runtime_.bytes).number("blocks", runtime_.blocks);
    return;
  }
  if (!patterns_.empty()) {
    const auto used = std::ranges::count_if(suppressed_, [](Amount taken) { return taken.blocks != 0; });
    out.line(Style::faint, "Leaks suppressed: {}, by {} of {} rules", describe(suppressed()), used, patterns_.size());
  }
  if (runtime_.blocks == 0) return;
  out.line(Style::faint, "Set apart: {} that the runtime keeps (--runtime-leaks lists them)", describe(runtime_));
}

}  // namespace tinyprof::analyzer
