#include "analyzer/attribution/retainer_tree.h"

#include <algorithm>
#include <queue>

namespace tinyprof::analyzer {
namespace {

// How far up a site is looked for among its ancestors. No real structure recurses through more sites than this, and the
// bound keeps a tree of any depth linear.
constexpr int max_sites_in_recursion = 256;

}  // namespace

std::string Retainer::root_text() const {
  constexpr size_t name_width = 80;
  const std::string name = clipped_name(terminal_safe(place.function), name_width);
  if (root == ledger::RootKind::several) return "several roots, such as " + name;
  if (root == ledger::RootKind::module_data) return "data of " + name;
  return place.file.empty() ? name : fmt::format("{} ({})", name, location_text(place));
}

void RetainerTree::add(const ReplayResult& ledger, const ledger::ScanNames& names, SiteFinder& finder) {
  absl::flat_hash_map<uint32_t, uint32_t> place_of_stack;
  std::vector<uint32_t> merged;  // The node of each of the scan's retainers.
  merged.reserve(names.retainers.size());
  for (const ledger::ScanNames::Retainer& retainer : names.retainers) {
    const auto [place, added] = place_of_stack.try_emplace(retainer.stack);
    if (added) place->second = places_.number_of(place_at(ledger, finder.site(ledger.stacks.find(retainer.stack))));
    const uint32_t parent = retainer.parent ? merged[*retainer.parent] : root_node(names.roots[retainer.root]);
    const uint32_t node = merged.emplace_back(site_node(parent, place->second));
    own_.resize(tree_.nodes().size());
    own_[node].add({retainer.bytes, retainer.blocks}, names.type_name(retainer.type));
  }
}

uint32_t RetainerTree::root_node(const ledger::ScanNames::Root& root) {
  Place place;
  place.function = root.name;
  place.file = root.file;
  place.line = root.line;
  const uint32_t node = tree_.child(0, places_.number_of(place));
  root_kinds_.try_emplace(node, root.kind);
  return node;
}

// A site that is its own ancestor, as in a list or a tree, is one row.
uint32_t RetainerTree::site_node(uint32_t parent, uint32_t place) {
  const std::vector<LabelTree::Node>& nodes = tree_.nodes();
  uint32_t ancestor = parent;
  for (int step = 0; step < max_sites_in_recursion && nodes[ancestor].parent != 0; ++step) {
    if (nodes[ancestor].label == place) return ancestor;
    ancestor = nodes[ancestor].parent;
  }
  return tree_.child(parent, place);
}

RetainerTree::Selection RetainerTree::largest(size_t max_rows) const {
  const std::vector<LabelTree::Node>& nodes = tree_.nodes();
  std::vector<Amount> retained(nodes.size());
  const auto add_to = [](Amount& sum, Amount amount) {
    checked_add(sum.bytes, amount.bytes);
    checked_add(sum.blocks, amount.blocks);
  };
  for (size_t node = nodes.size() - 1; node > 0; --node) {
    add_to(retained[node], {own_[node].bytes(), own_[node].blocks()});
    add_to(retained[nodes[node].parent], retained[node]);
  }
  const auto comes_later = [&](uint32_t a, uint32_t b) {
    if (retained[a].bytes != retained[b].bytes) return retained[a].bytes < retained[b].bytes;
    if (nodes[a].label == nodes[b].label) return a > b;
    return ByName()(places_[nodes[b].label], places_[nodes[a].label]);
  };

  std::vector<bool> chosen(nodes.size());
  std::priority_queue next(comes_later, tree_.children(0));
  for (size_t count = 0; count < max_rows && !next.empty(); ++count) {
    const uint32_t node = next.top();
    next.pop();
    chosen[node] = true;
    for (const uint32_t child : tree_.children(node)) next.push(child);
  }

  Selection selection{{}, retained[0], nodes.size() - 1, retained[0].bytes};
  std::vector<std::pair<uint32_t, size_t>> due{{0, 0}};  // A node, and the depth of its children.
  while (!due.empty()) {
    const auto [node, depth] = due.back();
    due.pop_back();
    if (node != 0) {
      selection.rows.push_back({depth - 1, depth == 1 ? std::optional(root_kinds_.at(node)) : std::nullopt,
                                places_[nodes[node].label], own_[node], retained[node]});
      --selection.rows_left_out;
      selection.bytes_left_out -= own_[node].bytes();
    }
    std::vector<uint32_t> children = tree_.children(node);
    std::erase_if(children, [&](uint32_t child) { return !chosen[child]; });
    std::ranges::sort(children, comes_later);
    for (const uint32_t child : children) due.emplace_back(child, depth + 1);
  }
  return selection;
}

}  // namespace tinyprof::analyzer
