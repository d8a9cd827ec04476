#include "runner/scan/retainers.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <array>

#include "runner/scan/dominators.h"

namespace tinyprof::runner {
namespace {

using ledger::ScanNames;

constexpr uint32_t no_row = UINT32_MAX;
constexpr size_t max_nested_rows = 200'000;  // From then on, a new row stands directly below its root.
constexpr uint32_t max_row_depth = 64;

// A thread nearly always has a pointer into the structure that it is working on, and other memory has old ones. Neither
// should make a cache look as if no one variable held it. So a root counts only for what no better one reaches.
size_t rank_of(ledger::RootKind kind) {
  using enum ledger::RootKind;
  return kind == variable || kind == module_data ? 0 : kind == thread || kind == kernel ? 1 : 2;
}

// The graph with a node for each named root, after those of the blocks.
struct RootedGraph {
  RootedGraph(HeapGraph& graph, const ImageSymbolizer::VariableAt& variable_at, std::vector<ScanNames::Root>& roots)
      : first_edge(&graph.first_edge[0], &graph.first_edge[0] + graph.first_edge.size()),
        edges(std::move(graph.edges)) {
    PageArray<uint32_t>(0).swap(graph.first_edge);
    absl::flat_hash_map<std::pair<uint32_t, uint64_t>, uint32_t> numbers;  // By root and variable.
    std::optional<symbols::Variable> variable;
    for (HeapGraph::RootEdge& edge : graph.root_edges) {
      const Root& root = graph.roots[edge.root];
      const uint64_t slot = edge.slot + root.ledger_shift;
      if (root.kind != ledger::RootKind::module_data) {
        variable.reset();
      } else if (!variable || !variable->span.contains(slot)) {
        variable = variable_at(slot, true);
      }
      const auto [entry, added] = numbers.try_emplace({edge.root, variable ? variable->span.start : 0}, roots.size());
      if (added && variable) {
        roots.push_back({ledger::RootKind::variable, ledger::fitting_name(variable->name),
                         ledger::fitting_name(variable->file), variable->line});
      } else if (added) {
        roots.push_back({root.kind, ledger::fitting_name(root.name), "", 0});
      }
      edge.root = entry->second;
    }
    std::ranges::sort(graph.root_edges, {}, &HeapGraph::RootEdge::root);
    edges.reserve(edges.size() + graph.root_edges.size());
    first_edge.resize(first_edge.size() + roots.size());
    for (const HeapGraph::RootEdge& edge : std::exchange(graph.root_edges, {})) {
      edges.push_back(edge.target);
      first_edge[graph.blocks.count() + edge.root + 1] = static_cast<uint32_t>(edges.size());
    }
    for (uint32_t root = 0; root < roots.size(); ++root)
      ranks[rank_of(roots[root].kind)].push_back(graph.blocks.count() + root);
  }

  [[nodiscard]] Digraph view() const { return {first_edge, edges}; }

  std::vector<uint32_t> first_edge;
  std::vector<uint32_t> edges;
  std::array<std::vector<uint32_t>, 3> ranks;
};

// For each node, the first two roots that reach it, each plus 1.
PageArray<std::array<uint32_t, 2>> find_holders(const RootedGraph& graph) {
  PageArray<std::array<uint32_t, 2>> holders(graph.first_edge.size());
  const Digraph edges = graph.view();
  std::vector<uint32_t> pending;
  for (const std::vector<uint32_t>& rank : graph.ranks) {
    for (const uint32_t root : rank) {
      for (pending.assign(1, root); !pending.empty();) {
        const uint32_t node = pending.back();
        pending.pop_back();
        for (const uint32_t target : edges.targets_of(node)) {
          auto& [first, second] = holders[target];
          if (first == root + 1 || second != 0) continue;
          (first == 0 ? first : second) = root + 1;
          pending.push_back(target);
        }
      }
    }
  }
  return holders;
}

// Sums blocks into rows, each after the block that dominates it.
class RetainerRows {
 public:
  // The row for a block below `parent`, or below the root if that is no_row.
  uint32_t row_for(uint32_t root, uint32_t parent, uint32_t stack, uint32_t type) {
    if (parent != no_row && is_alike(parent, stack, type)) return parent;
    if (parent != no_row && cycles_[parent] != no_row) {
      const uint32_t cycle = cycles_[parent];
      if (is_alike(cycle, stack, type)) return cycle;
      const auto member = children_.find(Key{root, cycle, stack, type});
      if (member != children_.end() && cycles_[member->second] == cycle) return member->second;
    }
    if (const auto known = children_.find(Key{root, parent, stack, type}); known != children_.end())
      return known->second;

    uint32_t depth = 0;
    for (uint32_t above = parent; above != no_row; above = rows_[above].parent.value_or(no_row), ++depth) {
      if (!is_alike(above, stack, type)) continue;
      flatten(parent, above);
      return children_[{root, parent, stack, type}] = above;
    }
    if (parent != no_row && rows_.size() >= max_nested_rows) return row_for(root, no_row, stack, type);
    if (depth >= max_row_depth) return row_for(root, rows_[parent].parent.value_or(no_row), stack, type);
    rows_.push_back({root, parent == no_row ? std::nullopt : std::optional(parent), stack, type});
    cycles_.push_back(no_row);
    return children_[{root, parent, stack, type}] = static_cast<uint32_t>(rows_.size() - 1);
  }

  ScanNames::Retainer& operator[](uint32_t row) { return rows_[row]; }
  std::vector<ScanNames::Retainer> take() { return std::move(rows_); }

 private:
  using Key = std::array<uint32_t, 4>;

  [[nodiscard]] bool is_alike(uint32_t row, uint32_t stack, uint32_t type) const {
    return rows_[row].stack == stack && rows_[row].type == type;
  }

  // The rows from `last` up to `head` have turned out to be one recursive structure. Nested, a list whose nodes come
  // from many stacks would have a row for every order of them.
  void flatten(uint32_t last, uint32_t head) {
    for (uint32_t row = last, next = 0; row != head; row = next) {
      next = rows_[row].parent.value_or(head);
      rows_[row].parent = cycles_[row] = head;
      children_[{rows_[row].root, head, rows_[row].stack, rows_[row].type}] = row;
    }
  }

  std::vector<ScanNames::Retainer> rows_;
  std::vector<uint32_t> cycles_;  // For each row, the head of the recursive structure that it is a part of, or no_row.
  absl::flat_hash_map<Key, uint32_t> children_;
};

}  // namespace

void add_retainers(HeapGraph& graph, const ImageSymbolizer::VariableAt& variable_at, ScanNames& names) {
  const BlockNumber blocks = graph.blocks.count();
  const PageArray<uint64_t> sizes = graph.blocks.reduce_to_sizes();
  const RootedGraph rooted(graph, variable_at, names.roots);
  const DominatorTree tree = find_dominators(rooted.view(), rooted.ranks);

  std::optional<PageArray<std::array<uint32_t, 2>>> holders;
  absl::flat_hash_map<std::array<uint32_t, 2>, uint32_t> pairs;
  const auto several = [&](BlockNumber block) {
    if (!holders) holders.emplace(find_holders(rooted));
    const auto [entry, added] = pairs.try_emplace((*holders)[block], names.roots.size());
    const auto name = [&](size_t which) { return names.roots[entry->first[which] - 1 - blocks].name; };
    if (added) names.roots.push_back({ledger::RootKind::several, fmt::format("{} and {}", name(0), name(1)), "", 0});
    return entry->second;
  };

  RetainerRows rows;
  PageArray<uint32_t> row_at(tree.size);
  for (uint32_t place = 1; place < tree.size; ++place) {
    const BlockNumber block = tree.node_at[place];
    if (block >= blocks) continue;
    const uint32_t above = tree.dominator[place];
    const uint32_t parent = above == 0 || tree.node_at[above] >= blocks ? no_row : row_at[above];
    const uint32_t root = parent != no_row ? rows[parent].root
                          : above == 0     ? several(block)
                                           : tree.node_at[above] - blocks;
    const uint32_t type = names.type_name(graph.types[block]).empty() ? 0 : graph.types[block];
    ScanNames::Retainer& row = rows[row_at[place] = rows.row_for(root, parent, graph.blocks.stack(block), type)];
    row.bytes += sizes[block];
    ++row.blocks;
  }
  names.retainers = rows.take();
}

}  // namespace tinyprof::runner
