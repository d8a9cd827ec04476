#include "runner/checkpoints/pool_accounts.h"

#include <algorithm>

namespace tinyprof::runner {

using ledger::Kind;

void PoolAccounts::Pool::end_round() {
  accounts.end_round();
  accounts.settle(round_ns, {}, 0);
}

void PoolAccounts::add(const ledger::Event& event) {
  if (event.kind == Kind::allocator) {
    by_allocator_[event.allocator_id] = &pools_.try_emplace(event.detail->label, start_ns_).first->second;
    return;
  }
  const auto known = by_allocator_.find(event.allocator_id);
  if (known == by_allocator_.end() || !event.succeeded || !event.tracked) return;
  Pool& pool = *known->second;
  if (event.time_ns != pool.round_ns) pool.end_round();
  pool.round_ns = event.time_ns;

  const uint64_t id = event.allocation_id;
  if (event.kind == Kind::alloc) {
    pool.blocks[id] = {id, event.address, event.len, event.stack_id, event.scope_id, 0, Call::annotated};
    NewestBlocks::Owner& thread = pool.threads[event.thread];
    thread.thread = event.thread;
    pool.accounts.hold({id, event.len, event.stack_id}, Call::annotated, true, event.seq, thread);
    ++blocks_;
  } else if (const auto block = pool.blocks.extract(id)) {
    pool.accounts.release({id, block.mapped().len, block.mapped().stack}, event.kind == Kind::free, event.seq);
    --blocks_;
  } else if (event.kind == Kind::lifecycle && event.detail->lifecycle_disposition == ledger::Disposition::end) {
    by_allocator_.erase(known);
  }
}

void PoolAccounts::forget_thread(uint32_t id) {
  for (auto& [label, pool] : pools_) pool.threads.erase(id);
}

void PoolAccounts::add_states(uint64_t time_ns, std::vector<ledger::HeapState>& states) {
  for (auto& [label, pool] : pools_) {
    pool.end_round();
    std::vector<NewestBlocks::Owner> threads;
    threads.reserve(pool.threads.size());
    for (const auto& [id, thread] : pool.threads) threads.push_back(thread);
    std::vector<ledger::LiveBlock> blocks;
    blocks.reserve(pool.blocks.size());
    for (const auto& [id, block] : pool.blocks) blocks.push_back(block);
    std::ranges::sort(blocks, {}, &ledger::LiveBlock::id);
    ledger::BlockEncoder encoder;
    for (const ledger::LiveBlock& block : blocks) encoder.add(block);

    ledger::HeapState& state = states.emplace_back(pool.accounts.state(time_ns, {}, threads));
    state.pool = label;
    state.blocks = encoder.take();
  }
}

}  // namespace tinyprof::runner
