// The table of live blocks against std::map, on runs long enough for blocks to pass through all of its places.
#include "analyzer/replay/block_table.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace tinyprof::test {
namespace {

class BlockTables : public testing::Test {
 protected:
  void insert(uint64_t key) {
    if (key == 0 || !expected.emplace(key, ~key).second) return;
    ASSERT_EQ(table.find(key), nullptr) << key;
    table.insert(key, ~key);
  }

  // The first block from this key on.
  void erase_from(uint64_t key) {
    const auto block = expected.lower_bound(key);
    if (block == expected.end()) return;
    table.prefetch_page(block->first);
    table.prefetch_value(block->first);
    const uint64_t* value = table.find(block->first);
    ASSERT_TRUE(value != nullptr && *value == block->second) << block->first;
    table.erase(block->first);
    ASSERT_EQ(table.find(block->first), nullptr) << block->first;
    expected.erase(block);
  }

  void expect_same_content() {
    std::map<uint64_t, uint64_t> actual;
    table.for_each([&](uint64_t key, uint64_t value) { EXPECT_TRUE(actual.emplace(key, value).second) << key; });
    EXPECT_TRUE(actual == expected);
  }

  analyzer::BlockTable<uint64_t> table;
  std::map<uint64_t, uint64_t> expected;
  std::mt19937_64 random{1};
};

TEST_F(BlockTables, HoldRisingIdsThatDieAtRandomAndInSweeps) {
  constexpr uint64_t ids = 100'000;
  for (uint64_t id = 1; id < ids; ++id) {
    insert(id);
    if (random() % 2 == 0) erase_from(random() % id);
  }
  expect_same_content();
  for (int i = 0; i < 20'000; ++i) erase_from(ids / 3);
  expect_same_content();
  while (!expected.empty() && !HasFailure()) erase_from(expected.rbegin()->first);
  expect_same_content();
}

TEST_F(BlockTables, HoldAddressesThatComeInAnyOrderAndAgain) {
  for (int i = 0; i < 60'000; ++i) {
    // Four runs of keys compete for the same part of the ring, and one ends at the highest key of all.
    const uint64_t key = UINT64_MAX - (random() % 4 << 20) - random() % 1000;
    for (uint64_t burst = random() % 8; burst != 0; --burst) insert(key - burst + 1);
    for (uint64_t burst = random() % 6; burst != 0; --burst) erase_from(key);
  }
  expect_same_content();
}

}  // namespace
}  // namespace tinyprof::test
