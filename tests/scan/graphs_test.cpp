// What is lost, what heads it and what holds the rest, against brute force.
#include <numeric>
#include <random>

#include "runner/scan/dominators.h"
#include "tests/scan/scanning.h"

namespace tinyprof::test {
namespace {

using Graphs = Scanning;

TEST_F(Graphs, RandomHeapsAgreeWithBruteForce) {
  box.write("hush", "leak:hushed_node\n");
  for (int seed = 1; seed <= 12; ++seed) {
    SCOPED_TRACE(seed);
    record("random_graph " + std::to_string(seed), "--scan retainers");
    const nlohmann::json expected = nlohmann::json::parse(box.read("out"));
    const nlohmann::json leaks = rows("leaks r", "leaks").at(0);
    EXPECT_EQ(leaks["lost_bytes"], expected["lost"]);
    EXPECT_EQ(leaks["indirect_bytes"], expected["lost"].get<int>() - expected["direct"].get<int>());
    EXPECT_EQ(rows("leaks r --suppressions hush", "leaks").at(0)["lost_bytes"], expected["unhushed"]);
    std::map<std::string, uint64_t> held;
    for (const nlohmann::json& row : rows("retainers r", "retainer")) {
      if (row["depth"] == 0) held[row["name"]] = row["bytes"];
    }
    EXPECT_EQ(held["left"], expected["left"]);
    EXPECT_EQ(held["right"], expected["right"]);
  }
}

// The nodes that can be reached from the first `roots` without passing `removed`.
std::vector<bool> reached_without(const runner::Digraph& graph, uint32_t roots, uint32_t removed) {
  std::vector<bool> reached(graph.first_edge.size() - 1);
  std::vector<uint32_t> pending(roots);
  std::iota(pending.begin(), pending.end(), 0);
  while (!pending.empty()) {
    const uint32_t node = pending.back();
    pending.pop_back();
    if (node == removed || reached[node]) continue;
    reached[node] = true;
    for (const uint32_t target : graph.targets_of(node)) pending.push_back(target);
  }
  return reached;
}

TEST(Dominators, ANodeDominatesWhatIsCutOffWithoutIt) {
  constexpr uint32_t roots = 2;
  constexpr uint32_t nodes = 24;
  std::mt19937 random(7);  // NOLINT(cert-msc*)
  for (int round = 0; round < 400; ++round) {
    std::vector<uint32_t> first_edge{0};
    std::vector<uint32_t> edges;
    for (uint32_t node = 0; node < nodes; ++node) {
      for (uint32_t left = 1 + random() % (1 + round % 3); left != 0; --left)
        edges.push_back(roots + random() % (nodes - roots));
      first_edge.push_back(edges.size());
    }
    const runner::Digraph graph{first_edge, edges};
    const runner::DominatorTree tree = runner::find_dominators(graph, std::array{std::vector<uint32_t>{0, 1}});
    const std::vector<bool> reached = reached_without(graph, roots, nodes);
    for (uint32_t removed = 0; removed < nodes; ++removed) {
      const std::vector<bool> still_reached = reached_without(graph, roots, removed);
      for (uint32_t node = 0; node < nodes; ++node) {
        uint32_t place = tree.size - 1;
        while (place != 0 && tree.node_at[place] != node) --place;
        while (place != 0 && tree.node_at[place] != removed) place = tree.dominator[place];
        ASSERT_EQ(place != 0, reached[node] && !still_reached[node]) << round << " " << removed << " " << node;
      }
    }
  }
}

// Recursion would need 16 MB of stack for these lists, and a quadratic step would take hours.
TEST_F(Graphs, AMillionNodesInAListAreOneRow) {
  box.write("list.c", R"(#include <stdlib.h>
    enum { count = 1000000 };
    struct node { struct node* next; void* payload; };
    struct owner { struct node* list; void** table; } *volatile owner;
    int main(int argc, char** argv) {
      owner = calloc(1, sizeof *owner);
      owner->table = calloc(count, sizeof(void*));
      for (int i = 0; i < count; ++i) {
        struct node* node = malloc(sizeof *node);
        *node = (struct node){owner->list, owner->table[i] = malloc(8)};
        owner->list = node;
      }
      if (argc > 1) owner = NULL;
    })");
  box.must("cc -g list.c -o list");
  record("./list", "--scan retainers");
  std::vector<std::pair<int, uint64_t>> tree;
  for (const nlohmann::json& row : rows("retainers r", "retainer")) tree.emplace_back(row["depth"], row["bytes"]);
  EXPECT_THAT(tree, testing::ElementsAre(std::pair(0, 32'000'016), std::pair(1, 32'000'016), std::pair(2, 16'000'000),
                                         std::pair(2, 8'000'000), std::pair(2, 8'000'000)));
  record("./list lost");
  const nlohmann::json leaks = rows("leaks r", "leaks").at(0);
  EXPECT_EQ(leaks["lost_bytes"], 32'000'016);
  EXPECT_EQ(leaks["indirect_bytes"], 32'000'000);
}

TEST_F(Graphs, ClassesAreNamedByTheirTypeInformationOrTheirSymbol) {
  box.write("shapes.cpp", R"(
    namespace geometry { struct Shape { virtual ~Shape() = default; }; }
    namespace { template <int sides> struct Polygon : geometry::Shape { long corners[sides]; }; }
    void square() { new geometry::Shape; }
    int main() { square(); new Polygon<5>; })");
  for (const char* flags : {"-s", "-fno-rtti", "-no-pie -fno-pie"}) {
    box.must(std::string("c++ shapes.cpp -o shapes ") + flags);
    record("./shapes");
    EXPECT_THAT(analyze("leaks r").out,
                testing::AllOf(testing::HasSubstr("geometry::Shape"), testing::HasSubstr("Polygon<5>")))
        << flags;
  }
}

}  // namespace
}  // namespace tinyprof::test
