// The collector's table of live blocks, against a plain array.
#include "runner/events/block_index.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace tinyprof::runner {
namespace {

// Adds or removes blocks at random among `places` addresses, which lie `step` apart. Gives the wrong answers.
int faults_among(BlockIndex& index, uint64_t first, uint64_t step, size_t places) {
  std::mt19937_64 random(step);
  std::vector<uint32_t> ids(places);  // 0: no block.
  int faults = 0;
  uint32_t id = 0;
  const auto toggle = [&](uint64_t place) {
    const HeapBlock block = index.take(first + step * place, ++id);
    const bool found = block.id != 0;
    faults += found != (ids[place] != 0) || (found && (block.id != ids[place] || block.size != place));
    ids[place] = found ? 0 : id;
    if (!found) index.add({first + step * place, id, 0, place, HeapBlock::malloc, 1}, id);
  };
  for (size_t turn = 0; turn < 3 * places; ++turn) toggle(random() % places);
  for (const bool fill : {true, false}) {
    for (uint64_t place = 0; place < places; ++place) {
      if ((ids[place] == 0) == fill) toggle(place);
    }
  }
  return faults + static_cast<int>(index.displaced());
}

TEST(BlockIndex, FindsEveryBlockAtAnySpacingAloneAndInALargeHeap) {
  for (const uint64_t ballast : {0, 1'200'000}) {
    BlockIndex index;
    for (uint64_t id = 1; id <= ballast; ++id) index.add({32 * id, id, 0, 24, HeapBlock::malloc, 1}, id);
    for (const uint64_t step : {1, 8, 16, 48, 272, 512, 4096, 40'000, 1 << 26}) {
      EXPECT_EQ(faults_among(index, uint64_t{1} << 40, step, 70'000), 0) << step << " apart, beside " << ballast;
    }
    uint64_t sum = 0;
    for (uint64_t id = 1; id <= ballast; ++id) sum += index.take(32 * id, id).id;
    EXPECT_EQ(sum, ballast * (ballast + 1) / 2);
  }
}

TEST(BlockIndex, KeepsTheLargestOfEachField) {
  constexpr uint64_t id = (uint64_t{1} << 44) - 1;
  constexpr uint64_t size = (uint64_t{1} << 47) - 1;
  for (const HeapBlock given :
       {HeapBlock{~0ULL, 1, 0, 0, HeapBlock::malloc, 0}, HeapBlock{1 << 15, id, 0, 0, HeapBlock::malloc, 0},
        HeapBlock{1 << 15, 1, ~0U, 0, HeapBlock::malloc, 7}, HeapBlock{1 << 15, 1, 0, size, HeapBlock::new_alone, 7},
        HeapBlock{1 << 15, 1, 0, size >> 8, HeapBlock::malloc, (1 << 27) - 1},
        HeapBlock{1 << 15, 1, 0, 0, HeapBlock::malloc, ~0U}}) {
    BlockIndex index;
    index.add(given, 1);
    const HeapBlock taken = index.take(given.address, 2);
    EXPECT_EQ(std::tie(taken.address, taken.id, taken.scope, taken.size, taken.maker, taken.stack),
              std::tie(given.address, given.id, given.scope, given.size, given.maker, given.stack));
  }
}

TEST(BlockIndex, AFreeThatArrivesAfterItsAddressWasReusedEndsTheOlderBlock) {
  BlockIndex index;
  index.add({0x1000, 1, 0, 8, HeapBlock::malloc, 1}, 10);
  index.add({0x1000, 2, 0, 8, HeapBlock::malloc, 1}, 30);
  EXPECT_EQ(index.take(0x1000, 40).id, 2);
  EXPECT_EQ(index.take(0x1000, 20).id, 1);
  EXPECT_EQ(index.take(0x1000, 50).id, 0);
}

}  // namespace
}  // namespace tinyprof::runner
