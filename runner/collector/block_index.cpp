#include "runner/collector/block_index.h"

#include <algorithm>

namespace tinyprof::runner {

bool BlockIndex::take_displaced(uint64_t address, uint64_t release_stamp, Block& block) {
  const auto found = std::ranges::find_if(displaced_, [&](const Displaced& entry) {
    return entry.block.address == address && release_stamp < entry.until;
  });
  if (found == displaced_.end()) return false;
  block = found->block;
  displaced_.erase(found);
  return true;
}

Block BlockIndex::take_oldest_displaced() {
  const Block block = displaced_.front().block;
  displaced_.erase(displaced_.begin());
  return block;
}

// A small table is kept sparse, for speed. A large one stays between 47% and 70% full, for memory.
void BlockIndex::grow() {
  constexpr size_t large = 1 << 20;
  PageArray<Block> old((table_.size() < large ? 2 * table_.size() : table_.size() / 2 * 3) | 1);
  old.swap(table_);
  limit_ = table_.size() < large ? table_.size() / 3 : table_.size() / 10 * 7;
  if (table_.size() >= large / 2) {
    stride_ = channel::page_size / 32;
    group_mask_ = ~(channel::page_size - 1);
  }
  old.consume([this](Block block) {
    if (block.address == 0) return;
    const size_t place = find(block);
    table_[place] = block;
  });
}

}  // namespace tinyprof::runner
