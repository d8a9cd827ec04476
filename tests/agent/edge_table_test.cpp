// The edges of the collector's trees, against std::map.
#include "runner/events/edge_table.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace tinyprof::runner {
namespace {

TEST(EdgeTable, FindsEveryEdgeOfNodesWithOneOrAFewOrVeryMany) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  EdgeTable table;
  std::vector<EdgeTable::OfNode> nodes(300);
  std::map<std::pair<uint32_t, uint64_t>, uint32_t> expected;
  for (uint32_t turn = 1; turn < 50'000; ++turn) {
    const auto node = static_cast<uint32_t>(random() % nodes.size());
    const uint64_t key = random() % (node + 1) - node % 2;  // With 0 and with all bits set.
    uint32_t& known = expected[{node, key}];
    const uint32_t only = EdgeTable::only(nodes[node], key);
    ASSERT_TRUE(only == 0 || only == known) << turn;
    uint32_t& value = table.value(nodes[node], node, key);
    ASSERT_EQ(value, known) << turn;
    if (value == 0) value = known = turn;
  }
}

}  // namespace
}  // namespace tinyprof::runner
