// The live heap blocks of an image, by address.
#pragma once

#include <cstdint>
#include <vector>

#include "runner/collector/page_array.h"
#include "shared/support/x86_64/prefetch.h"

namespace tinyprof::runner {

inline constexpr uint32_t max_scopes = 1 << 20;

struct Block {
  enum class Maker : uint8_t {
    malloc,
    new_on_malloc,  // Its `malloc` has the id before this one.
    new_alone,      // An allocator's own operator.
  };
  uint64_t address;  // 0: the place is empty.
  uint64_t id : 44;
  uint64_t scope : 20;
  uint64_t size : 56;
  Maker maker : 8;
};
static_assert(sizeof(Block) == 24, "with the table's slack, a live block must stay under 64 bytes");

// A call that frees is recorded when it has returned, and by then another thread may have been given the address. The
// older block is then displaced, and the stamp that was taken before the call tells which of the two it freed.
class BlockIndex {
 public:
  void prefetch(uint64_t address) const {
    const Block* home = &table_[place_of(address, table_.size())];
    tinyprof::prefetch(home);
    tinyprof::prefetch(&home[1].address);  // A removal looks there too.
  }

  [[gnu::always_inline]] void add(const Block& block, uint64_t stamp) {
    Block& slot = table_[find(block.address)];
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
    size_t gap = find(address);
    block = table_[gap];
    if (block.address == 0) return false;
    --count_;
    // Moves back the entries that were pushed past this one.
    for (size_t place = after(gap); table_[place].address != 0; place = after(place)) {
      const size_t home = place_of(table_[place].address, table_.size());
      if (place - home >= place - gap) table_[std::exchange(gap, place)] = table_[place];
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

  [[nodiscard]] size_t after(size_t place) const { return place + 1 == table_.size() ? 0 : place + 1; }
  [[nodiscard]] size_t find(uint64_t address) const {
    size_t place = place_of(address, table_.size());
    while (table_[place].address != address && table_[place].address != 0) place = after(place);
    return place;
  }
  bool take_displaced(uint64_t address, uint64_t release_stamp, Block& block);
  void grow();

  PageArray<Block> table_{512};
  size_t count_ = 0;
  size_t limit_ = 128;
  std::vector<Displaced> displaced_;  // Oldest first.
};

}  // namespace tinyprof::runner
