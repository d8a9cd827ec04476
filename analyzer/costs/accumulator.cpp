#include "analyzer/costs/accumulator.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <array>
#include <cassert>
#include <tuple>

#include "analyzer/costs/live_bytes.h"
#include "analyzer/costs/sampling.h"
#include "shared/checkpoint/checkpoint.h"
#include "shared/freestanding/saturating.h"
#include "shared/metrics/pages.h"

namespace tinyprof::analyzer {
namespace {

using ledger::AllocatorGrowth;
using ledger::FoldShares;

// The heap costs of one stack, or of one stack on one thread: a single cache line.
struct Account {
  uint64_t calls = 0;
  uint64_t bytes = 0;
  uint64_t temporary = 0;
  WithPeak<Amount> live;  // In a sampled run, only `now` is kept here.
};
static_assert(sizeof(Account) == 64);
constexpr size_t many_accounts = 4096;  // More than the processor's cache keeps.

std::vector<UnjoinedThreads> unjoined_threads(const ledger::ScanNote& scan, const Stacks& stacks) {
  uint64_t all = 0;
  for (const auto& each : scan.unjoined) checked_add(all, each.blocks);
  std::vector<UnjoinedThreads> threads;
  for (const auto& each : scan.unjoined) {
    if (each.blocks != 0)
      threads.push_back({stacks.find(each.stack), each.blocks, scan.unjoined_stack_bytes / all * each.blocks});
  }
  return threads;
}

}  // namespace

struct CostAccumulator::State {
  State(Split chosen, const ReplayResult* const& replayed) : split(chosen), result(replayed) {}

  Split split;
  const ReplayResult* const& result;  // Set when the replay begins.
  uint64_t sample_bytes = 0;
  Interests needs{.heap = true, .past = Past::sums, .sums = true, .scans = true, .temporary = true};

  PageVector<Account> accounts;
  size_t fast_accounts = 0;                             // How many apply_fast may use.
  std::vector<std::pair<StackIndex, uint32_t>> owners;  // Of each account, when split by thread.
  absl::flat_hash_map<std::pair<StackIndex, uint32_t>, uint32_t> accounts_by_owner;
  std::vector<std::array<WithPeak<Amount>, ledger::sampled_folds>> folds;  // Of each account, in a sampled run.
  std::vector<Amount> held;

  uint64_t allocated_bytes = 0;  // No other sum of heap bytes is larger, so only this one can overflow.
  ledger::HeapMeter meter;
  uint64_t round_ns = 0;
  bool keeps_curve = false;
  std::array<uint64_t, ledger::sampled_folds> peak_numbers{};  // Of each fold.
  std::array<uint64_t, ledger::sampled_folds> peak_times_ns{};
  PeakSeqs given_peak_seqs;             // If any, the image's own peaks are ignored.
  uint64_t next_peak_seq = UINT64_MAX;  // The lowest of those that is not past.

  absl::flat_hash_map<uint32_t, StackCounts> page_accounts;  // Only their counts of page operations are used.
  RangeMap<uint32_t> mappings;
  AllocatorGrowth growth;
  Profile profile;

  ScanChooser scans;
  std::vector<Amount> live_at_scan;  // These two are of each account, and are filled at the end.
  std::vector<Amount> lost;

  uint32_t account_of(StackIndex stack, uint32_t thread) {
    return split == Split::by_stack && stack < accounts.size() ? stack : open_account(stack, thread);
  }

  [[gnu::noinline]] uint32_t open_account(StackIndex stack, uint32_t thread) {
    uint32_t index = stack;
    if (split != Split::by_stack) {
      const auto [entry, added] =
          accounts_by_owner.try_emplace({stack, row_thread(split, result->threads, thread)}, owners.size());
      if (added) owners.push_back(entry->first);
      index = entry->second;
    }
    accounts.grow_to(size_t{index} + 1);
    return index;
  }

  void count(Account& account, Amount amount) {
    checked_add(allocated_bytes, amount.bytes);
    account.bytes += amount.bytes;
    account.calls += amount.blocks;
  }

  void reach_peak(size_t fold, uint64_t time_ns) {
    if (!given_peak_seqs.empty()) return;
    ++peak_numbers[fold];
    peak_times_ns[fold] = time_ns;
  }

  // Call it before the event `seq` is applied.
  void pass_given_peaks(uint64_t seq) {
    next_peak_seq = UINT64_MAX;
    for (size_t fold = 0; fold < given_peak_seqs.size(); ++fold) {
      if (seq > given_peak_seqs[fold]) {
        peak_numbers[fold] = 1;
      } else {
        next_peak_seq = std::min(next_peak_seq, given_peak_seqs[fold]);
      }
    }
  }

  void end_round() {
    if (const auto round = meter.end_round(); keeps_curve) profile.curve.add(round_ns, round);
  }

  void apply_exactly(const BlockChange& change) {
    if (const Block* block = change.before; block != nullptr && block->in_window) {
      Account& account = accounts[account_of(block->stack, block->thread)];
      account.live.saved(peak_numbers[0]).now -= {block->len, 1};
      account.temporary += change.temporary ? 1 : 0;
      meter.shrink(block->len, change.event.seq);
    }
    if (const Block* block = change.after; block != nullptr && block->in_window) {
      Account& account = accounts[account_of(block->stack, block->thread)];
      if (block->len != 0 || change.before == nullptr) count(account, {block->len, 1});
      if (change.key == 0) return;
      account.live.saved(peak_numbers[0]).now += {block->len, 1};
      if (meter.grow(block->len, change.event.seq)) reach_peak(0, change.event.time_ns);
    }
  }

  // Calls change(amount, share) for what is live of the block's account, in all and in each fold.
  Account& change_sampled(const Block& block, const FoldShares& shares, void (Amount::*change)(Amount)) {
    const uint32_t index = account_of(block.stack, block.thread);
    folds.resize(accounts.size());
    (accounts[index].live.now.*change)(shares.whole);
    for (size_t fold = 0; fold < ledger::sampled_folds; ++fold) {
      (folds[index][fold].saved(peak_numbers[fold]).now.*change)(shares.of_fold[fold]);
    }
    return accounts[index];
  }

  void apply_sampled(const BlockChange& change) {
    if (const Block* block = change.before; block != nullptr && block->in_window) {
      const FoldShares shares(change.old_key, block->len, sample_bytes);
      change_sampled(*block, shares, &Amount::operator-=);
      meter.shrink(shares, change.event.seq);
    }
    // A call with no block is there only as the parent of a page operation.
    const Block* block = change.after;
    if (block == nullptr || !block->in_window || change.key == 0) return;
    const FoldShares shares(change.key, block->len, sample_bytes);
    count(change_sampled(*block, shares, &Amount::operator+=), shares.whole);
    const double weight = sample_weight(block->len, sample_bytes);
    profile.calls_variance += weight * (weight - 1);
    const unsigned at_new_peak = meter.grow(shares, change.event.seq);
    for (size_t fold = 0; fold < ledger::sampled_folds; ++fold) {
      if ((at_new_peak >> fold & 1) != 0) reach_peak(fold, change.event.time_ns);
    }
  }

  void apply(const BlockChange& change) {
    const ledger::Event& event = change.event;
    if (event.time_ns != round_ns) end_round();
    round_ns = event.time_ns;
    if (event.seq > next_peak_seq) pass_given_peaks(event.seq);
    sample_bytes == 0 ? apply_exactly(change) : apply_sampled(change);
    fast_accounts = split == Split::by_stack && sample_bytes == 0 ? accounts.size() : 0;
    plot(event);
  }

  // Whether the block has no weight, its account is its stack's, and the change begins no new round or step.
  [[nodiscard]] bool is_fast(const CallChange& change, uint64_t time_ns) const {
    return change.block.stack < fast_accounts && time_ns == round_ns && change.seq <= next_peak_seq &&
           profile.heap_by_seq.covers(change.seq);
  }

  // As apply(). Whether a call frees is hard to predict, so no branch asks.
  void apply_fast(const CallChange& change) {
    const Block& block = change.block;
    if (!block.in_window) return;
    const uint64_t allocations = change.frees ? 0 : 1;
    const uint64_t sign = 2 * allocations - 1;
    const uint64_t len = block.len;
    Account& account = accounts[block.stack];
    count(account, {allocations * len, allocations});
    account.temporary += change.temporary ? 1 : 0;
    account.live.saved(peak_numbers[0]).now += {sign * len, sign};
    if (meter.change(sign * len, allocations != 0, change.seq)) reach_peak(0, round_ns);
    profile.heap_by_time.set_now(meter.live_bytes());
    profile.heap_by_seq.set_now(meter.live_bytes());
  }

  void plot(const ledger::Event& event) {
    if (result->process && (profile.window_closed || !result->window_start_ns)) return;
    profile.heap_by_time.set(event.time_ns, meter.live_bytes());
    profile.heap_by_seq.set(event.seq, meter.live_bytes());
  }

  WithPeak<Amount>& live_in_fold(uint32_t index, size_t fold) {
    return sample_bytes == 0 ? accounts[index].live : folds[index][fold];
  }

  // The live blocks have been counted as allocations, which these sums replace.
  void take_sums(const ledger::HeapState& heap) {
    accounts.grow_to(heap.stacks.size());
    if (sample_bytes != 0) folds.resize(accounts.size());
    allocated_bytes = 0;
    for (size_t stack = 0; const auto& sums : heap.stacks) {
      checked_add(allocated_bytes, sums.bytes);
      Account& account = accounts[stack++];
      std::tie(account.calls, account.bytes, account.temporary) = std::tie(sums.calls, sums.bytes, sums.temporary);
    }
    for (size_t fold = 0; fold < heap.folds.size(); ++fold) {
      const bool is_own = given_peak_seqs.empty();
      if (!is_own && (given_peak_seqs.at(fold) & share_in_checkpoint) == 0) continue;
      if (!is_own) given_peak_seqs[fold] = 0;
      peak_numbers[fold] = is_own ? peak_numbers[fold] + 1 : 1;
      peak_times_ns[fold] = heap.folds[fold].peak_time_ns;
      for (uint32_t stack = 0; const Amount share : is_own ? heap.folds[fold].at_peak : heap.folds[fold].at_tree_peak) {
        live_in_fold(stack++, fold).saved(peak_numbers[fold]).at_peak = share;
      }
    }
    meter = heap.meter;
    profile.calls_variance = heap.calls_variance;
    profile.heap_by_time = heap.timeline;
  }

  Amount at_peak(uint32_t index) {
    if (sample_bytes == 0) return accounts[index].live.saved(peak_numbers[0]).at_peak;
    Amount sum;
    for (size_t fold = 0; index < folds.size() && fold < ledger::sampled_folds; ++fold) {
      sum += folds[index][fold].saved(peak_numbers[fold]).at_peak;
    }
    return sum;
  }

  [[nodiscard]] std::vector<Amount> live_now() const {
    std::vector<Amount> live;
    live.reserve(accounts.size());
    for (const Account& account : accounts) live.push_back(account.live.now);
    return live;
  }

  void take_scan(const ReplayResult& ledger) {
    std::optional<ScanChooser::Candidate> chosen = scans.take(ledger, peak_times_ns[0]);
    if (!chosen) return;
    live_at_scan = std::move(chosen->live);
    lost.resize(live_at_scan.size());
    profile.scan = std::move(chosen->findings);
    for (const LostHeap::Part& part : profile.scan->lost.parts) {
      lost.at(account_of(part.stack, part.thread)) += {part.bytes, part.blocks};
    }
  }

  Costs costs_of(uint32_t index) {
    const Account& account = accounts[index];
    const auto pages = page_accounts.find(index);
    StackCounts counts = pages != page_accounts.end() ? pages->second : StackCounts{};
    counts.allocated = {account.bytes, account.calls};
    counts.at_peak = at_peak(index);
    counts.at_end = account.live.now;
    counts.at_window_end = !profile.window_closed ? account.live.now : index < held.size() ? held[index] : Amount{};
    counts.temporary = account.temporary;
    if (index < live_at_scan.size()) {
      const Amount live = live_at_scan[index];
      counts.lost = lost[index];
      counts.reachable = {excess(live.bytes, counts.lost.bytes), excess(live.blocks, counts.lost.blocks)};
    }
    return analyzer::costs_of(counts);
  }
};

Costs costs_of(const StackCounts& counts) {
  Costs costs;
#pragma GCC unroll 16
  for (const CostInfo& each : all_costs) {
    if (each.charge != nullptr) costs.set(each.cost, each.charge(counts));
  }
  return costs;
}

std::vector<Charge> charges(const Profile& profile, Cost cost) {
  std::vector<Charge> charges;
  charges.reserve(profile.stacks.size());  // What stays unused is never touched.
  for (const auto& [stack, thread, costs] : profile.stacks) {
    if (costs[cost] != 0) charges.push_back({stack, thread, costs[cost], costs.blocks(cost)});
  }
  return charges;
}

std::vector<Charge> charges_to_heads(const Profile& profile) {
  if (!profile.scan) return {};
  const LostHeap& lost = profile.scan->lost;
  std::vector<Charge> charges;
  charges.reserve(lost.parts.size());
  for (const LostHeap::Part& part : lost.parts) charges.push_back({lost.head_stack(part), 0, part.bytes, part.blocks});
  return charges;
}

CostAccumulator::CostAccumulator(Split split) : state_(std::make_unique<State>(split, ledger_)) {}
CostAccumulator::~CostAccumulator() = default;

void CostAccumulator::keep_curve() { state_->keeps_curve = true; }

void CostAccumulator::take_peak_at(PeakSeqs seqs) {
  for (const uint64_t seq : seqs) {
    if (seq != 0) state_->needs.from_seq = std::min(state_->needs.from_seq, seq & ~share_in_checkpoint);
  }
  state_->given_peak_seqs = std::move(seqs);
  state_->pass_given_peaks(0);
}

void CostAccumulator::choose_scan(ScanRequest request) { state_->scans = ScanChooser(std::move(request)); }

Profile CostAccumulator::take() {
  assert(!state_->profile.peak_seqs.empty());  // The replay has ended.
  return std::move(state_->profile);
}

void CostAccumulator::need_only(std::span<const Cost> costs) {
  Interests& needs = state_->needs;
  needs.sums = !std::ranges::all_of(costs, [](Cost cost) { return is_suppressible(cost) || needs_snapshot(cost); });
  needs.past = needs.sums ? Past::sums : Past::blocks;
  needs.scans = std::ranges::any_of(costs, needs_scan);
  needs.temporary = std::ranges::count(costs, Cost::temporary) != 0;
}

void CostAccumulator::need_every_round() { state_->needs.past = Past::kept; }

Consumer::Interests CostAccumulator::interests() const {
  Interests needs = state_->needs;
  needs.thread_names = state_->split == Split::by_stack_and_thread_name;
  if (state_->split != Split::by_stack) needs.past = Past::all;  // A checkpoint does not tell a block's thread.
  return needs;
}

void CostAccumulator::resumed(const Resumption& resumption) {
  State& state = *state_;
  if (!resumption.has_sums) return;
  for (auto& [account, counts] : state.page_accounts) counts.growth = counts.mappings = 0;
  for (const auto& [stack, growth, mappings] : resumption.checkpoint.pages.stacks) {
    StackCounts& counts = state.page_accounts[state.account_of(stack, 0)];
    counts.growth = growth;
    counts.mappings = mappings;
  }
  if (resumption.heap == nullptr) return;
  state.take_sums(*resumption.heap);
  state.round_ns = resumption.time_ns;
  state.fast_accounts = 0;
  HeapCurve& curve = state.profile.curve = {};
  curve.start = {resumption.seq, resumption.time_ns, resumption.checkpoint.tree_peak};
  if (state.keeps_curve) curve.add(resumption.time_ns, state.meter.steady_round());
}

void CostAccumulator::audit(const Resumption& sums) {
  State& state = *state_;
  const ledger::HeapState& heap = *sums.heap;
  require_match(heap.meter.peak_bytes() == state.meter.peak_bytes(), "the peak");
  for (uint32_t stack = 0; stack < std::max(heap.stacks.size(), state.accounts.size()); ++stack) {
    const bool is_saved = stack < heap.stacks.size();
    const auto saved = is_saved ? heap.stacks[stack] : ledger::HeapState::StackSums();
    Amount at_peak;
    for (size_t fold = 0; is_saved && fold < heap.folds.size(); ++fold) at_peak += heap.folds[fold].at_peak[stack];
    const Account& account = state.accounts[state.account_of(stack, 0)];
    if (saved.calls != account.calls || saved.bytes != account.bytes || saved.temporary != account.temporary ||
        at_peak != state.at_peak(stack)) {
      require_match(false, fmt::format("the sums of stack {}", stack));
    }
  }
  const ledger::PageState& pages = sums.checkpoint.pages;
  require_match(pages.stacks.size() == state.page_accounts.size(), "the stacks that mapped pages");
  for (const auto& [stack, growth, mappings] : pages.stacks) {
    const StackCounts& counts = state.page_accounts[stack];
    require_match(counts.growth == growth && counts.mappings == mappings, "the sums of page operations");
  }
}

void CostAccumulator::other(const ledger::Event& event, bool /*in_window*/) {
  // The note that says so comes before the first block.
  if (state_->accounts.size() == 0 && state_->sample_bytes != ledger_->sample_bytes()) {
    state_->sample_bytes = ledger_->sample_bytes();
    state_->meter = ledger::HeapMeter(state_->sample_bytes);
  }
  state_->fast_accounts = 0;
  state_->plot(event);
}

void CostAccumulator::heap_changed(const BlockChange& change) {
  const auto counts = [](const Block* block) { return block != nullptr && block->in_window; };
  if (counts(change.before) || counts(change.after)) state_->apply(change);
}

[[gnu::flatten]] void CostAccumulator::calls_changed(const CallChanges& calls) {
  State& state = *state_;
  if (state.fast_accounts > many_accounts) {
    for (const CallChange& change : calls.changes) state.accounts.prefetch(change.block.stack);
  }
  calls.give_to(
      *this, [&state, time_ns = calls.time_ns](const CallChange& change) { return state.is_fast(change, time_ns); },
      [&state](const CallChange& change) { state.apply_fast(change); });
}

void CostAccumulator::pages_changed(const PageChange& change) {
  State& state = *state_;
  const ledger::Event& event = change.event;
  if (change.by_allocator) {
    const uint64_t taken = state.growth.bytes_taken(change);
    if (taken == 0 || !change.in_window) return;
    checked_add(state.page_accounts[state.account_of(change.stack, change.thread)].growth, taken);
    return;
  }
  erase_replaced(state.mappings, change);
  if (!makes_mapping(event) || !change.in_window) return;
  const uint32_t account = state.account_of(change.stack, change.thread);
  ++state.page_accounts[account].mappings;
  state.mappings.assign(event.address, event.len, account);
}

void CostAccumulator::scanned(const LostHeap& lost) {
  const Scan& scan = ledger_->scans.back();
  state_->scans.add({{scan, lost, unjoined_threads(scan.note, ledger_->stacks)}, state_->live_now()}, *ledger_,
                    state_->peak_times_ns[0]);
}

void CostAccumulator::scan_named(uint32_t number, const ledger::ScanNames& names) {
  state_->scans.name(number, names, *ledger_, state_->peak_times_ns[0]);
}

void CostAccumulator::window_closed() {
  state_->profile.window_closed = true;
  state_->held = state_->live_now();
}

void CostAccumulator::end(const ReplayResult& ledger) {
  State& state = *state_;
  Profile& profile = state.profile;
  for (const auto& [start, range] : state.mappings.ranges()) {
    state.page_accounts[range.value].mapped += range.end - start;
  }
  state.end_round();
  state.take_scan(ledger);
  profile.split = state.split;
  state.pass_given_peaks(UINT64_MAX);
  profile.peak_seqs = state.meter.peak_seqs();
  profile.peak_time_ns =
      median_time({state.peak_times_ns.begin(), state.peak_times_ns.begin() + profile.peak_seqs.size()});
  profile.heap_by_time.extend(ledger.process ? ledger.window_end_ns.value_or(ledger.end_ns) : ledger.end_ns);
  // The highest of many estimates is noise, which a chart would show as a peak.
  profile.heap_by_time.cap(state.meter.peak_bytes());
  profile.heap_by_seq.cap(state.meter.peak_bytes());
  profile.stacks.reserve(state.accounts.size());
  for (uint32_t index = 0; index < state.accounts.size(); ++index) {
    if (state.accounts[index].calls == 0 && !state.page_accounts.contains(index)) continue;
    StackCosts row{.stack = index, .costs = state.costs_of(index)};
    if (state.split != Split::by_stack) std::tie(row.stack, row.thread) = state.owners[index];
    profile.totals += row.costs;
    profile.stacks.push_back(row);
  }
  state.accounts = {};
  state.folds = {};
}

}  // namespace tinyprof::analyzer
