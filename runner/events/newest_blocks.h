// The live blocks since which their threads have allocated no other. The free of such a block makes it temporary,
// whichever thread frees it, and a live block does not know its thread.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "shared/checkpoint/checkpoint.h"

namespace tinyprof::runner {

class NewestBlocks {
 public:
  // A thread, and the last block that it allocated or resized. That may be gone, or another thread's by now.
  struct Owner {
    uint32_t thread = 0;
    uint64_t block = 0;
  };

  // The block must not be in the set.
  [[gnu::always_inline]] void set(Owner& owner, uint64_t id) {
    Slot& old = slot_of(owner.block);
    if (old.spilled != 0) [[unlikely]] {
      take_spilled(owner.block, &owner);
    }
    old.id = old.id == owner.block && old.thread == owner.thread ? 0 : old.id;
    Slot& slot = slot_of(id);
    if (slot.id != 0) [[unlikely]] {
      spill(slot);
    }
    slot.id = owner.block = id;
    slot.thread = owner.thread;
  }

  // Whether it was in the set.
  [[gnu::always_inline]] bool take(uint64_t id) {
    Slot& slot = slot_of(id);
    const bool is_there = slot.id == id;
    slot.id = is_there ? 0 : slot.id;
    return __builtin_expect(slot.spilled != 0, 0) ? is_there || take_spilled(id, nullptr) : is_there;
  }

  // By id.
  [[nodiscard]] std::vector<ledger::HeapState::Newest> list(std::span<const Owner> running) const {
    absl::flat_hash_map<uint32_t, uint64_t> blocks;
    for (const Owner& owner : running) blocks[owner.thread] = owner.block;
    std::vector<ledger::HeapState::Newest> all;
    const auto add = [&](uint64_t id, uint32_t thread) { all.push_back({id, blocks[thread] == id ? thread : 0}); };
    for (const auto& [id, thread] : spilled_) add(id, thread);
    for (const Slot& slot : slots_) {
      if (slot.id != 0) add(slot.id, slot.thread);
    }
    std::ranges::sort(all, {}, &ledger::HeapState::Newest::id);
    return all;
  }

 private:
  // Ids rise by one or two, so a slot is needed again only when its block's thread has been idle for a while.
  struct Slot {
    uint64_t id = 0;
    uint32_t thread = 0;
    uint32_t spilled = 0;  // How many blocks have had to leave it.
  };

  Slot& slot_of(uint64_t id) { return slots_[id % slots_.size()]; }

  [[gnu::noinline]] void spill(Slot& slot) {
    spilled_[slot.id] = slot.thread;
    ++slot.spilled;
  }

  [[gnu::noinline]] bool take_spilled(uint64_t id, const Owner* owner) {
    const auto found = spilled_.find(id);
    if (found == spilled_.end() || (owner != nullptr && found->second != owner->thread)) return false;
    spilled_.erase(found);
    --slot_of(id).spilled;
    return true;
  }

  std::array<Slot, 256> slots_;
  absl::flat_hash_map<uint64_t, uint32_t> spilled_;  // To its thread.
};

}  // namespace tinyprof::runner
