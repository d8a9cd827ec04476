// The collector's table of live blocks, against a plain array.
#include "runner/collector/block_index.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace tinyprof::runner {
namespace {

TEST(BlockIndex, FindsEveryBlockThroughEveryKindOfGrowth) {
  std::mt19937_64 random(1);
  std::vector<uint32_t> ids(1 << 20);  // By address, in steps of 16. 0: no block.
  BlockIndex index;
  int faults = 0;
  for (uint32_t step = 1; step < 1'500'000; ++step) {
    const uint64_t slot = random() % ids.size();
    const uint64_t address = 0x10000 + 16 * slot;
    Block block{};
    const bool found = index.take(address, step, block);
    faults += found != (ids[slot] != 0) || (found && (block.id != ids[slot] || block.size != slot));
    ids[slot] = found ? 0 : step;
    if (!found) index.add({address, step, 0, slot, Block::malloc, 0}, step);
  }
  EXPECT_EQ(faults, 0);
}

TEST(BlockIndex, AFreeThatArrivesAfterItsAddressWasReusedEndsTheOlderBlock) {
  BlockIndex index;
  index.add({0x1000, 1, 0, 8, Block::malloc, 0}, 10);
  index.add({0x1000, 2, 0, 8, Block::malloc, 0}, 30);
  Block block{};
  for (const auto& [release_stamp, id] : {std::pair{40, 2}, {20, 1}}) {
    ASSERT_TRUE(index.take(0x1000, release_stamp, block));
    EXPECT_EQ(uint64_t{block.id}, id);
  }
  EXPECT_FALSE(index.take(0x1000, 50, block));
}

}  // namespace
}  // namespace tinyprof::runner
