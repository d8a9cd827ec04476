// The live heap blocks of an image, by address.
#pragma once

#include <cstdint>
#include <vector>

#include "runner/collector/page_array.h"
#include "shared/support/x86_64/prefetch.h"

namespace tinyprof::runner {

inline constexpr uint32_t max_scopes = 1 << 20;

struct Block {
  enum Maker : uint8_t {
    malloc,
    new_on_malloc,  // Its `malloc` has the id before this one.
    new_alone,      // An allocator's own operator.
  };
  uint64_t address;  // 0: the place is empty.
  uint64_t id : 44;
  uint64_t scope : 20;
  uint64_t size : 48;
  uint64_t maker : 2;
  uint64_t probes : 14;  // The index's: how many steps it lies from its first choice of place.
};
static_assert(sizeof(Block) == 24, "with the table's slack, a live block must stay under 64 bytes");

// A call that frees is recorded when it has returned, and by then another thread may have been given the address. The
// older block is then displaced, and the stamp that was taken before the call tells which of the two it freed.
class BlockIndex {
 public:
  void prefetch(uint64_t address) const {
    const size_t home = home_of(address);
    tinyprof::prefetch(&table_[home]);
    tinyprof::prefetch(&table_[after(home)]);  // A removal looks there too.
  }

  [[gnu::always_inline]] void add(Block block, uint64_t stamp) {
    Block& slot = table_[find(block)];
    if (slot.address != 0) [[unlikely]] {
      displaced_.push_back({slot, stamp});
      --count_;
    }
    slot = block;
    if (++count_ > limit_) [[unlikely]] {
      grow();
    }
  }

  // Removes the block that a call with this stamp gave up. False if there is none.
  [[gnu::always_inline]] bool take(uint64_t address, uint64_t release_stamp, Block& block) {
    if (!displaced_.empty() && take_displaced(address, release_stamp, block)) [[unlikely]] {
      return true;
    }
    block.address = address;
    size_t gap = find(block);
    block = table_[gap];
    if (block.address == 0) return false;
    --count_;
    // Moves back the entries that were pushed past this one.
    uint32_t steps = 1;
    for (size_t place = after(gap); table_[place].address != 0; place = after(place), ++steps) {
      if (table_[place].probes < steps) continue;
      table_[gap] = table_[place];
      table_[std::exchange(gap, place)].probes -= std::exchange(steps, 0);
    }
    table_[gap].address = 0;
    return true;
  }

  [[nodiscard]] size_t displaced() const { return displaced_.size(); }
  // Gives up waiting for the free of the block that was displaced first.
  Block take_oldest_displaced();

 private:
  struct Displaced {
    Block block;
    uint64_t until;  // The stamp of the block that took its address.
  };

  // In a large table the blocks of one page lie side by side, and probes go a page's worth of places at a time. So
  // calls on nearby addresses stay in the cache, and a full page crowds no other. A small table is in the cache anyway.
  [[nodiscard]] size_t home_of(uint64_t address) const {
    return place_of(address & group_mask_, table_.size() - stride_) + (address >> 5 & (stride_ - 1));
  }
  [[nodiscard]] size_t after(size_t place) const {
    return place + stride_ - (place + stride_ >= table_.size() ? table_.size() : 0);
  }
  // The place that has the block's address, or the empty one where it belongs. Sets its `probes`.
  [[gnu::always_inline]] size_t find(Block& block) const {
    size_t place = home_of(block.address);
    uint32_t probes = 0;
    for (; table_[place].address != block.address && table_[place].address != 0; ++probes) place = after(place);
    block.probes = probes;
    return place;
  }
  bool take_displaced(uint64_t address, uint64_t release_stamp, Block& block);
  void grow();

  PageArray<Block> table_{513};  // An odd size, so that probes reach every place.
  size_t stride_ = 1;
  uint64_t group_mask_ = ~0ULL;
  size_t count_ = 0;
  size_t limit_ = 128;
  std::vector<Displaced> displaced_;  // Oldest first.
};

}  // namespace tinyprof::runner
