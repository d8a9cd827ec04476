// Follows the blocks of annotated allocators for a ledger's checkpoints. Those of one label are one pool.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runner/events/heap_accounts.h"

namespace tinyprof::runner {

class PoolAccounts {
 public:
  explicit PoolAccounts(uint64_t start_ns) : start_ns_(start_ns) {}

  // Takes each event of an annotated allocator.
  void add(const ledger::Event& event);
  // It has ended, or its id has gone to another.
  void forget_thread(uint32_t id);
  // Between rounds.
  void add_states(uint64_t time_ns, std::vector<ledger::HeapState>& states);
  [[nodiscard]] size_t count() const { return blocks_; }

 private:
  struct Pool {
    explicit Pool(uint64_t start_ns) : accounts(0, start_ns) {}
    void end_round();

    HeapAccounts accounts;
    uint64_t round_ns = 0;
    absl::flat_hash_map<uint64_t, ledger::LiveBlock> blocks;
    absl::flat_hash_map<uint32_t, NewestBlocks::Owner> threads;
  };

  uint64_t start_ns_;
  std::map<std::string, Pool> pools_;
  absl::flat_hash_map<uint32_t, Pool*> by_allocator_;
  size_t blocks_ = 0;
};

}  // namespace tinyprof::runner
