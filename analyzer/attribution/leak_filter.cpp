#include "analyzer/attribution/leak_filter.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analyzer/attribution/suppression_matcher.h"
#include "analyzer/render/rows.h"
#include "shared/attribution/runtime_blocks.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

void take_away(Profile& profile, StackCosts& row, Cost cost, Amount amount) {
  for (Costs* costs : {&row.costs, &profile.totals}) {
    costs->set(cost, {(*costs)[cost] - amount.bytes, costs->blocks(cost) - amount.blocks});
  }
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
    return NamedCode{ledger.names.known_frames(address), ledger.names.module_identity(address)};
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

// The rule that covers each group of lost blocks, if any. As in LeakSanitizer, a rule also covers all that its blocks
// lead to. One for heads alone covers the structures that they head, which memcheck then does not report either.
std::vector<std::optional<size_t>> rules_of_groups(SuppressionMatcher& matcher, const LostHeap& lost) {
  absl::flat_hash_map<std::tuple<StackIndex, bool, bool>, std::optional<size_t>> known;
  const auto match = [&](StackIndex stack, LeakKinds kinds) {
    const auto [entry, added] = known.try_emplace({stack, kinds.direct, kinds.indirect});
    if (added) entry->second = matcher.match(stack, kinds);
    return entry->second;
  };
  std::vector<std::optional<size_t>> of_ancestries;
  for (const auto& [stacks, parents] : lost.ancestries) {
    std::optional<size_t> rule;
    for (const uint32_t parent : parents) rule = rule ? rule : of_ancestries[parent];
    for (const StackIndex stack : stacks) rule = rule ? rule : match(stack, {.direct = true, .indirect = true});
    of_ancestries.push_back(rule);
  }
  std::vector<std::optional<size_t>> rules;
  for (const auto& group : lost.groups) {
    const bool is_head = group.head == rules.size();
    std::optional<size_t> rule = of_ancestries[group.ancestry];
    if (!rule && !is_head) rule = rules[group.head];
    rules.push_back(rule ? rule : match(group.stack, {.direct = is_head, .indirect = !is_head}));
  }
  return rules;
}

// What a rule must be for, to cover all the blocks that a row has in `leaked` or `held`. Only a scan at the end tells.
LeakKinds kinds_of_live(const Profile& profile, const StackCosts& row, Cost cost) {
  const bool is_known = profile.scan && profile.scan->scan.note.cause != ledger::ScanCause::request &&
                        row.costs.blocks(cost) == row.costs.blocks(Cost::lost) + row.costs.blocks(Cost::reachable) &&
                        (cost == Cost::leaked || !profile.window_closed);
  return {.direct = !is_known || row.costs.blocks(Cost::lost) != 0,
          .reachable = !is_known || row.costs.blocks(Cost::reachable) != 0};
}

}  // namespace

LeakFilter::LeakFilter(const LeakOptions& options, std::span<const Cost> costs)
    : keeps_runtime_(options.runtime_leaks), is_for_net_(std::ranges::count(costs, Cost::net) != 0) {
  for (const std::string& path : options.suppression_files) {
    std::ranges::move(read_suppressions(path), std::back_inserter(rules_));
  }
  for (const Cost asked : costs) {
    const Cost cost = asked == Cost::net ? Cost::held : asked;
    if (is_suppressible(cost) && suppressed_.try_emplace(cost, rules_.size()).second) costs_.push_back(cost);
  }
  std::ranges::stable_partition(costs_, counts_leaks);
}

void LeakFilter::operator+=(const LeakFilter& other) {
  for (auto& [cost, by_rule] : suppressed_) {
    for (size_t rule = 0; rule < by_rule.size(); ++rule) by_rule[rule] += other.suppressed_.at(cost)[rule];
  }
  has_met_scan_ |= other.has_met_scan_;
  runtime_ += other.runtime_;
}

void LeakFilter::apply(const ReplayResult& ledger, const CalledFunctions& called, Profile& profile) {
  has_met_scan_ |= profile.scan.has_value();
  if (has_suppressions()) {
    SuppressionMatcher matcher(ledger, called, rules_);
    // In this order, `leaked` and `held` see what the scan found before any of that is suppressed.
    for (const Cost cost : costs_) {
      if (counts_leaks(cost)) suppress_live(matcher, profile, cost);
      if (cost == Cost::lost) suppress_lost(matcher, ledger, profile);
      if (cost == Cost::reachable) suppress_reachable(matcher, profile);
    }
  }
  for (const Cost cost : costs_) {
    if (counts_leaks(cost) && !keeps_runtime_) set_runtime_apart(ledger, profile, cost);
  }
}

void LeakFilter::suppress(Profile& profile, StackCosts& row, Cost cost, Amount amount, size_t rule) {
  take_away(profile, row, cost, amount);
  suppressed_.at(cost)[rule] += amount;
}

void LeakFilter::suppress_live(SuppressionMatcher& matcher, Profile& profile, Cost cost) {
  for (StackCosts& row : profile.stacks) {
    if (row.costs.blocks(cost) == 0) continue;
    // A rule that covered a stack at only one of two moments would make it seem to shrink.
    const LeakKinds kinds = is_for_net_ && cost == Cost::held ? LeakKinds{.direct = true, .reachable = true}
                                                              : kinds_of_live(profile, row, cost);
    if (const auto rule = matcher.match(row.stack, kinds)) suppress(profile, row, cost, row.costs.amount(cost), *rule);
  }
}

void LeakFilter::suppress_lost(SuppressionMatcher& matcher, const ReplayResult& ledger, Profile& profile) {
  if (!profile.scan) return;
  LostHeap& lost = profile.scan->lost;
  const std::vector<std::optional<size_t>> rules = rules_of_groups(matcher, lost);
  absl::flat_hash_map<std::pair<StackIndex, uint32_t>, StackCosts*> rows;
  for (StackCosts& row : profile.stacks) {
    if (row.costs.blocks(Cost::lost) != 0) rows[{row.stack, row.thread}] = &row;
  }
  std::erase_if(lost.parts, [&](const LostHeap::Part& part) {
    const std::optional<size_t>& rule = rules[part.group];
    if (!rule) return false;
    const auto row = rows.find(std::pair(part.stack, row_thread(profile.split, ledger.threads, part.thread)));
    if (row != rows.end()) suppress(profile, *row->second, Cost::lost, {part.bytes, part.blocks}, *rule);
    return true;
  });
  // memcheck calls the block of an unjoined thread possibly lost.
  std::erase_if(profile.scan->unjoined,
                [&](const UnjoinedThreads& threads) { return matcher.match(threads.stack, {.reachable = true}); });
}

// To LeakSanitizer a reachable block is no leak, so its rules leave this cost as it is.
void LeakFilter::suppress_reachable(SuppressionMatcher& matcher, Profile& profile) {
  for (StackCosts& row : profile.stacks) {
    if (row.costs.blocks(Cost::reachable) == 0) continue;
    if (const auto rule = matcher.match_memcheck(row.stack, {.reachable = true}))
      suppress(profile, row, Cost::reachable, row.costs.amount(Cost::reachable), *rule);
  }
}

void LeakFilter::apply(Amount runtime, Costs& totals) {
  for (const Cost cost : costs_) {
    if (!counts_leaks(cost) || keeps_runtime_ || totals.blocks(cost) == 0) continue;
    Amount rest = totals.amount(cost);
    rest -= runtime;
    totals.set(cost, rest);
    if (cost == costs_.front()) runtime_ += runtime;
  }
}

void LeakFilter::set_runtime_apart(const ReplayResult& ledger, Profile& profile, Cost cost) {
  std::vector<StackCosts*> rows;
  for (StackCosts& row : profile.stacks) {
    if (row.costs.blocks(cost) != 0) rows.push_back(&row);
  }
  const std::vector<Amount> kept = kept_by_runtime(ledger, rows, cost);
  for (size_t index = 0; index < rows.size(); ++index) {
    take_away(profile, *rows[index], cost, kept[index]);
    if (cost == costs_.front()) runtime_ += kept[index];
  }
}

Amount LeakFilter::suppressed(Cost cost) const {
  Amount sum;
  for (const Amount taken : suppressed_.at(cost)) sum += taken;
  return sum;
}

void LeakFilter::write_rows(Output& out) const {
  for (size_t rule = 0; rule < rules_.size(); ++rule) {
    const Amount first = costs_.empty() ? Amount{} : suppressed_.at(costs_.front())[rule];
    Row row(out, "suppression");
    row.text("pattern", rules_[rule].name).number("bytes", first.bytes).number("blocks", first.blocks);
    for (const Cost cost : costs_) {
      if (needs_scan(cost) && has_met_scan_)
        row.number(fmt::format("{}_bytes", info(cost).name), suppressed_.at(cost)[rule].bytes);
    }
  }
  if (runtime_.blocks == 0) return;
  Row(out, "runtime_blocks").number("bytes", runtime_.bytes).number("blocks", runtime_.blocks);
}

void LeakFilter::write(Output& out) const {
  if (!out.is_text()) return write_rows(out);
  if (has_suppressions()) {
    size_t used = 0;
    for (size_t rule = 0; rule < rules_.size(); ++rule) {
      used += std::ranges::any_of(costs_, [&](Cost cost) { return suppressed_.at(cost)[rule].blocks != 0; }) ? 1 : 0;
    }
    std::string others;
    for (const Cost cost : costs_) {
      if (cost == costs_.front() || !needs_scan(cost) || suppressed(cost).blocks == 0) continue;
      others += fmt::format("; of {}, {}", info(cost).name, describe(suppressed(cost)));
    }
    out.line(Style::faint, "Leaks suppressed: {}, by {} of {} rules{}", describe(suppressed()), used, rules_.size(),
             others);
  }
  if (runtime_.blocks == 0) return;
  out.line(Style::faint, "Set apart: {} that the runtime keeps (--runtime-leaks lists them)", describe(runtime_));
}

}  // namespace tinyprof::analyzer
