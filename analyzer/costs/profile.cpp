#include "analyzer/costs/profile.h"

#include <absl/container/flat_hash_map.h>

#include <cmath>

#include "analyzer/costs/pages.h"
#include "analyzer/costs/sampling.h"

namespace tinyprof::analyzer {
namespace {

// In a sampled run, one recorded block stands for a fraction of blocks, so counts are kept in this unit.
constexpr uint64_t sampled_unit = 1024;

// The heap costs of one stack, or of one stack on one thread: a single cache line.
struct alignas(64) Account {
  uint64_t calls = 0;
  uint64_t bytes = 0;
  uint64_t temporary = 0;
  uint64_t live_bytes = 0;
  uint64_t live_blocks = 0;
  // Rather than copy every account at each new peak, an account saves its state when it first changes after one.
  uint64_t saved_for_peak = 0;
  uint64_t peak_bytes = 0;
  uint64_t peak_blocks = 0;

  void save_for(uint64_t peak) {
    if (saved_for_peak == peak) return;
    saved_for_peak = peak;
    peak_bytes = live_bytes;
    peak_blocks = live_blocks;
  }
};

struct PageAccount {
  uint64_t mappings = 0;
  uint64_t mapped = 0;
  uint64_t growth = 0;
};

struct Weight {
  uint64_t bytes;
  uint64_t blocks;
};

}  // namespace

struct Profiler::State {
  Split split = Split::by_stack;
  const Ledger* ledger = nullptr;
  uint64_t sample_bytes = 0;

  std::vector<Account> accounts;
  size_t plain_accounts = 0;                            // How many apply_plainly may use.
  std::vector<std::pair<StackIndex, uint32_t>> owners;  // Of each account, when split by thread.
  absl::flat_hash_map<std::pair<StackIndex, uint32_t>, uint32_t> accounts_by_owner;
  std::optional<std::vector<uint64_t>> held;

  uint64_t allocated_bytes = 0;  // No other sum of heap bytes is larger, so only this one can overflow.
  uint64_t live_bytes = 0;
  uint64_t peak_bytes = 0;  // Rises with each peak, so it tells them apart.

  absl::flat_hash_map<uint32_t, PageAccount> page_accounts;
  RangeMap<uint32_t> mappings;
  AllocatorGrowth growth;
  Profile profile;

  uint32_t account_of(StackIndex stack, uint32_t thread) {
    return split == Split::by_stack && stack < accounts.size() ? stack : open_account(stack, thread);
  }

  [[gnu::noinline]] uint32_t open_account(StackIndex stack, uint32_t thread) {
    uint32_t index = stack;
    if (split == Split::by_stack_and_thread) {
      const auto [entry, added] = accounts_by_owner.try_emplace({stack, thread}, owners.size());
      if (added) owners.emplace_back(stack, thread);
      index = entry->second;
    }
    if (index >= accounts.size()) accounts.resize(size_t{index} + 1);
    return index;
  }

  [[nodiscard]] Weight weigh(uint64_t len) const {
    if (sample_bytes == 0) return {len, 1};
    const double blocks = sample_weight(len, sample_bytes) * sampled_unit;
    return {weighted_bytes(len, sample_bytes), static_cast<uint64_t>(std::llround(blocks))};
  }

  void take_away(Account& account, Weight weight, bool temporary) {
    account.save_for(peak_bytes);
    account.live_bytes -= weight.bytes;
    account.live_blocks -= weight.blocks;
    account.temporary += temporary ? 1 : 0;
    live_bytes -= weight.bytes;
  }

  void count(Account& account, Weight weight) {
    checked_add(allocated_bytes, weight.bytes);
    account.bytes += weight.bytes;
    account.calls += weight.blocks;
  }

  void hold(Account& account, Weight weight, const ledger::Event& event) {
    account.save_for(peak_bytes);
    account.live_bytes += weight.bytes;
    account.live_blocks += weight.blocks;
    live_bytes += weight.bytes;
    if (live_bytes > peak_bytes) {
      peak_bytes = live_bytes;
      profile.peak_seq = event.seq;
      profile.peak_time_ns = event.time_ns;
    }
  }

  [[gnu::noinline]] void apply(const BlockChange& change) {
    if (const Block* block = change.before; block != nullptr && block->in_window) {
      take_away(accounts[account_of(block->stack, block->thread)], weigh(block->len), change.temporary);
    }
    // In a sampled run, a call with no block is there only as the parent of a page operation.
    if (const Block* block = change.after;
        block != nullptr && block->in_window && (change.key != 0 || sample_bytes == 0)) {
      Account& account = accounts[account_of(block->stack, block->thread)];
      const Weight weight = weigh(block->len);
      if (block->len != 0 || change.before == nullptr) count(account, weight);
      if (change.key != 0) hold(account, weight, change.event);
    }
    plain_accounts = split == Split::by_stack && sample_bytes == 0 ? accounts.size() : 0;
    plot(change.event);
  }

  // The same for the allocation or free of a block that has no weight and whose account is its stack's.
  void apply_plainly(const BlockChange& change) {
    const Block& block = change.before != nullptr ? *change.before : *change.after;
    const ledger::Event& event = change.event;
    if (block.stack >= plain_accounts || !block.in_window || !profile.heap_by_time.covers(event.time_ns) ||
        !profile.heap_by_seq.covers(event.seq)) {
      return apply(change);
    }
    Account& account = accounts[block.stack];
    if (change.after == nullptr) {
      take_away(account, {block.len, 1}, change.temporary);
    } else if (change.before == nullptr && change.key != 0) {
      count(account, {block.len, 1});
      hold(account, {block.len, 1}, event);
    } else {
      return apply(change);
    }
    profile.heap_by_time.set_now(live_bytes);
    profile.heap_by_seq.set_now(live_bytes);
  }

  void plot(const ledger::Event& event) {
    profile.heap_by_time.set(event.time_ns, live_bytes);
    profile.heap_by_seq.set(event.seq, live_bytes);
  }

  Costs costs_of(uint32_t index) {
    const uint64_t unit = sample_bytes == 0 ? 1 : sampled_unit;
    const auto whole = [unit](uint64_t count) { return (count + unit / 2) / unit; };
    Account& account = accounts[index];
    account.save_for(peak_bytes);
    Costs costs;
    costs[Cost::calls] = whole(account.calls);
    costs[Cost::bytes] = account.bytes;
    costs[Cost::peak] = account.peak_bytes;
    costs[Cost::leaked] = account.live_bytes;
    costs[Cost::temporary] = sample_bytes == 0 ? account.temporary : 0;
    costs[Cost::held] = !held ? account.live_bytes : index < held->size() ? (*held)[index] : 0;
    costs.peak_blocks = whole(account.peak_blocks);
    costs.leaked_blocks = whole(account.live_blocks);
    if (const auto pages = page_accounts.find(index); pages != page_accounts.end()) {
      costs[Cost::mappings] = pages->second.mappings;
      costs[Cost::mapped] = pages->second.mapped;
      costs[Cost::growth] = pages->second.growth;
    }
    return costs;
  }
};

void require_cost(const Ledger& ledger, Cost cost) {
  if (cost == Cost::temporary) require_every_block(ledger, "the cost temporary");
}

Profiler::Profiler(Split split) : state_(std::make_unique<State>()) { state_->split = split; }
Profiler::~Profiler() = default;

Profile Profiler::take() { return std::move(state_->profile); }

void Profiler::begin(const Ledger& ledger) { state_->ledger = &ledger; }

void Profiler::other(const ledger::Event& event, bool /*in_window*/) {
  state_->sample_bytes = state_->ledger->sample_bytes();
  state_->plain_accounts = 0;
  state_->plot(event);
}

[[gnu::flatten]] void Profiler::heap_changed(const BlockChange& change) { state_->apply_plainly(change); }

void Profiler::pages_changed(const PageChange& change) {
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

void Profiler::window_closed() {
  std::vector<uint64_t>& held = state_->held.emplace();
  for (const Account& account : state_->accounts) held.push_back(account.live_bytes);
}

void Profiler::end(const Ledger& ledger) {
  State& state = *state_;
  Profile& profile = state.profile;
  for (const auto& [start, range] : state.mappings.ranges()) {
    state.page_accounts[range.value].mapped += range.end - start;
  }
  profile.heap_by_time.extend(ledger.end_ns);
  profile.stacks.reserve(state.accounts.size());
  for (uint32_t index = 0; index < state.accounts.size(); ++index) {
    if (state.accounts[index].calls == 0 && !state.page_accounts.contains(index)) continue;
    StackCosts row{.stack = index, .costs = state.costs_of(index)};
    if (state.split == Split::by_stack_and_thread) {
      row.stack = state.owners[index].first;
      row.thread = ledger.threads[state.owners[index].second];
    }
    profile.totals += row.costs;
    profile.stacks.push_back(row);
  }
  state.accounts = {};
}

}  // namespace tinyprof::analyzer
