// Lengauer and Tarjan's algorithm, with path compression and without recursion. The simpler Semi-NCA is quadratic for
// a long list whose elements are also in a table.
#include "runner/scan/dominators.h"

#include <algorithm>

namespace tinyprof::runner {
namespace {

class DominatorFinder {
 public:
  DominatorFinder(const Digraph& graph, size_t places)
      : graph_(graph),
        tree_{1, PageArray<uint32_t>(places), PageArray<uint32_t>(places)},
        place_of_(places),
        links_(places) {}

  void search_from(std::span<const uint32_t> roots) {
    rank_starts_.push_back(tree_.size);
    PageArray<uint32_t>& next_edge = tree_.dominator;  // Which is not in use yet.
    const auto enter = [&](uint32_t node, uint32_t parent) {
      const uint32_t place = tree_.size++;
      tree_.node_at[place_of_[node] = place] = node;
      links_[place].ancestor = parent;
      next_edge[place] = graph_.first_edge[node];
      return place;
    };
    for (const uint32_t root : roots) {
      for (uint32_t place = enter(root, 0); place != 0;) {
        if (next_edge[place] == graph_.first_edge[tree_.node_at[place] + 1]) {
          place = links_[place].ancestor;
        } else if (const uint32_t target = graph_.edges[next_edge[place]++]; place_of_[target] == 0) {
          place = enter(target, place);
        }
      }
    }
  }

  DominatorTree finish() {
    const uint32_t size = tree_.size;
    // The sources of the edges to each place. That from its parent is left out, which in a tree is all of them.
    PageArray<uint32_t> first_source(size_t{size} + 1);
    each_other_edge([&](uint32_t, uint32_t target) { ++first_source[target]; });
    for (uint32_t place = 1; place <= size; ++place) first_source[place] += first_source[place - 1];
    PageArray<uint32_t> sources(first_source[size]);
    each_other_edge([&](uint32_t source, uint32_t target) { sources[--first_source[target]] = source; });

    PageArray<uint32_t>(0).swap(place_of_);
    PageArray<uint32_t> bucket(size);  // The first place with this semidominator. The rest are linked by `dominator`.
    PageArray<uint32_t>& dominator = tree_.dominator;
    const auto empty_bucket = [&](uint32_t place) {
      for (uint32_t member = bucket[place], next = 0; member != 0; member = next) {
        next = dominator[member];
        const uint32_t least = least_on_path(member, place);
        dominator[member] = links_[least].semi < place ? least : place;
      }
    };
    for (uint32_t place = size - 1; place != 0; --place) {
      empty_bucket(place);
      const uint32_t parent = links_[place].ancestor;
      uint32_t semi = parent;
      for (uint32_t edge = first_source[place]; edge < first_source[place + 1]; ++edge) {
        const uint32_t source = sources[edge];
        semi = std::min(semi, source <= place ? source : links_[least_on_path(source, place)].semi);
      }
      links_[place] = {parent, place, semi};
      dominator[place] = semi == parent ? semi : std::exchange(bucket[semi], place);
    }
    empty_bucket(0);
    dominator[0] = 0;
    for (uint32_t place = 1; place < size; ++place) {
      if (dominator[place] != links_[place].semi) dominator[place] = dominator[dominator[place]];
    }
    return std::move(tree_);
  }

 private:
  struct Link {
    uint32_t ancestor;  // At first, the parent in the search.
    uint32_t least;     // The place with the least semidominator from here up to the ancestor, without that.
    uint32_t semi;
  };

  void each_other_edge(auto visit) const {
    size_t rank = 0;
    for (uint32_t source = 1; source < tree_.size; ++source) {
      while (rank + 1 < rank_starts_.size() && rank_starts_[rank + 1] <= source) ++rank;
      for (const uint32_t node : graph_.targets_of(tree_.node_at[source])) {
        const uint32_t target = place_of_[node];
        if (target >= rank_starts_[rank] && links_[target].ancestor != source) visit(source, target);
      }
    }
  }

  // Of `start` and its ancestors that come after `limit`, the one with the least semidominator.
  uint32_t least_on_path(uint32_t start, uint32_t limit) {
    for (uint32_t place = start; links_[place].ancestor > limit; place = links_[place].ancestor) path_.push_back(place);
    for (; !path_.empty(); path_.pop_back()) {
      Link& link = links_[path_.back()];
      const Link& above = links_[link.ancestor];
      if (links_[above.least].semi < links_[link.least].semi) link.least = above.least;
      link.ancestor = above.ancestor;
    }
    return links_[start].least;
  }

  const Digraph& graph_;
  DominatorTree tree_;
  PageArray<uint32_t> place_of_;
  PageArray<Link> links_;
  std::vector<uint32_t> rank_starts_;
  std::vector<uint32_t> path_;
};

}  // namespace

DominatorTree find_dominators(const Digraph& graph, std::span<const std::vector<uint32_t>> ranks_of_roots) {
  DominatorFinder finder(graph, graph.first_edge.size());
  for (const std::vector<uint32_t>& roots : ranks_of_roots) finder.search_from(roots);
  return finder.finish();
}

}  // namespace tinyprof::runner
