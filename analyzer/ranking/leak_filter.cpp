#include "analyzer/ranking/leak_filter.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "analyzer/ranking/stack_matcher.h"
#include "shared/attribution/runtime_blocks.h"
#include "shared/support/error.h"
#include "shared/support/file.h"
#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr uint64_t max_file_bytes = uint64_t{1} << 20;

using ledger::Amount;

void take_away(Costs& costs, Cost cost, Amount amount) {
  costs[cost] -= amount.bytes;
  (cost == Cost::leaked ? costs.leaked_blocks : costs.held_blocks) -= amount.blocks;
}

std::vector<Amount> kept_by_runtime(const Ledger& ledger, std::span<StackCosts* const> rows, Cost cost) {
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
    stacks[place->second].live += {row->costs[cost], row->costs.blocks(cost)};
  }
  const auto code_at = [&](uint64_t address) {
    const ledger::ModuleNote* module = ledger.names.module(address);
    return NamedCode{ledger.names.known_frames(address), module != nullptr ? std::string_view(module->path) : ""};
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

LeakFilter::LeakFilter(const Invocation& invocation, std::span<const Cost> costs)
    : keeps_runtime_(invocation.has("--runtime-leaks")) {
  for (const Cost cost : costs) {
    if (counts_leaks(cost) && std::ranges::count(costs_, cost) == 0) costs_.push_back(cost);
  }
  if (costs_.empty())
    invocation.refuse({"--suppressions", "--runtime-leaks"}, "goes only with the costs leaked and held");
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

void LeakFilter::apply(const Ledger& ledger, Profile& profile) {
  for (const Cost cost : costs_) apply(ledger, profile, cost);
}

void LeakFilter::apply(const Ledger& ledger, Profile& profile, Cost cost) {
  const auto take = [&](StackCosts& row, Amount amount, Amount& taken) {
    take_away(row.costs, cost, amount);
    take_away(profile.totals, cost, amount);
    if (cost == costs_.front()) taken += amount;
  };
  std::optional<StackMatcher> matcher;
  if (!patterns_.empty()) matcher.emplace(ledger, patterns_);
  std::vector<StackCosts*> rows;
  for (StackCosts& row : profile.stacks) {
    const Amount live{row.costs[cost], row.costs.blocks(cost)};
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
    const auto used = std::ranges::count_if(suppressed_, [](Amount taken) { return taken.blocks != 0; });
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
