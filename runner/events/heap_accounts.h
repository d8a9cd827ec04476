// Each stack's sums in one heap, and its share of the peaks, kept up to date for checkpoints.
//
// Whether a round held a peak of the process tree is known only when it has ended. So the first change to a stack in a
// round, and the first after each new high of that round, save what it had; settle() then picks from those.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runner/events/newest_blocks.h"
#include "shared/base/page_array.h"
#include "shared/checkpoint/checkpoint.h"

namespace tinyprof::runner {

class HeapAccounts {
 public:
  struct Block {
    uint64_t id;
    uint64_t size;
    uint32_t stack;
  };

  HeapAccounts(uint64_t sample_bytes, uint64_t start_ns);

  // These follow the event `seq`. A resize is a release and then a hold; one to size 0 is no call.
  [[gnu::always_inline]] void hold(const Block& block, Call call, bool is_call, uint64_t seq,
                                   NewestBlocks::Owner& thread) {
    if (block.stack >= fast_stacks_) [[unlikely]] {
      if (!make_room(block.stack)) return hold_sampled(block, call, seq);
    }
    Account& account = exact_.changed(block.stack, meter_.exact_round_high_seq());
    account.now += {block.size, 1};
    account.sums.calls += is_call ? 1 : 0;
    calls_ += is_call ? 1 : 0;
    account.sums.bytes += block.size;
    account.sums.called |= 1U << static_cast<unsigned>(call);
    meter_.grow(block.size, seq);
    newest_.set(thread, block.id);
  }
  [[gnu::always_inline]] void release(const Block& block, bool may_be_temporary, uint64_t seq) {
    if (sample_bytes_ != 0) [[unlikely]] {
      return release_sampled(block, seq);
    }
    Account& account = exact_.changed(block.stack, meter_.exact_round_high_seq());
    account.now -= {block.size, 1};
    account.sums.temporary += newest_.take(block.id) && may_be_temporary ? 1 : 0;
    meter_.shrink(block.size, seq);
  }
  void prefetch(uint32_t stack) const { exact_.accounts.prefetch(stack); }

  // What the heap did since the last call. Call settle() before it changes again.
  std::span<const ledger::HeapRound> end_round();
  // `tree_peak` has this round in it. It is empty for a pool.
  void settle(uint64_t time_ns, const ledger::TreePeak::Moments& tree_peak, uint32_t image);

  [[nodiscard]] const ledger::HeapMeter& meter() const { return meter_; }
  [[nodiscard]] uint64_t calls() const { return calls_; }
  [[nodiscard]] uint64_t live_blocks() const { return live_blocks_; }  // At the end of the last round.
  // These two take time for each stack.
  [[nodiscard]] ledger::HeapState::StackSums totals() const;
  [[nodiscard]] std::vector<ledger::Amount> live_by_stack() const;
  // Between rounds. It has no blocks. `threads` are those that are running.
  [[nodiscard]] ledger::HeapState state(uint64_t time_ns, const ledger::TreePeak::Moments& tree_peak,
                                        std::span<const NewestBlocks::Owner> threads) const;

 private:
  struct Account {
    ledger::Amount now;
    // One above the seq of the round's high at which `Touched::at_high` was taken. 0: it has not changed in the round.
    uint64_t saved_for = 0;
    uint32_t touched = 0;               // Its place in that list.
    ledger::HeapState::StackSums sums;  // In a sampled run, only the first fold has them.
  };
  static_assert(sizeof(Account) == 64, "one cache line");
  struct Touched {
    uint32_t stack;
    ledger::Amount before;
    ledger::Amount at_high;
  };
  // A stack's share of a peak. It is what the stack has now, unless it was saved for that peak.
  struct Share {
    uint64_t saved_for = 0;
    ledger::Amount amount;
  };
  struct Shares {
    Share own;
    Share of_tree;
  };
  struct Fold {
    PageArray<Account> accounts{0};  // These two are by stack id.
    PageArray<Shares> shares{0};
    std::vector<Touched> touched;
    ledger::HeapLevel before;  // The round.
    uint64_t peak_seq = 0;
    uint64_t peak_time_ns = 0;

    [[gnu::always_inline]] Account& changed(uint32_t stack, uint64_t high_seq) {
      Account& account = accounts[stack];
      if (account.saved_for != high_seq + 1) save(account, stack, high_seq);
      return account;
    }
    void save(Account& account, uint32_t stack, uint64_t high_seq);
  };

  // False in a sampled run.
  bool make_room(uint32_t stack);
  void hold_sampled(Block block, Call call, uint64_t seq);
  void release_sampled(Block block, uint64_t seq);
  void settle(size_t index, uint64_t time_ns, const ledger::TreePeak::Moment& tree_peak, uint32_t image);

  uint64_t sample_bytes_;
  size_t stacks_ = 0;       // One above the highest id that has allocated.
  size_t fast_stacks_ = 0;  // The same in an exact run, and otherwise 0.
  std::vector<Fold> folds_;
  Fold& exact_ = folds_.front();
  ledger::HeapMeter meter_;
  NewestBlocks newest_;
  std::span<const ledger::HeapRound> round_;
  uint64_t calls_ = 0;
  uint64_t live_blocks_ = 0;
  uint64_t highest_sampled_ = 0;  // In this round.
  double calls_variance_ = 0;
  ledger::Timeline timeline_;
  ledger::StackHistory history_;
};

}  // namespace tinyprof::runner
