// `export --to folded`: `outer;...;inner VALUE` lines, for flame graph tools.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>

#include "analyzer/figures/tree_profiler.h"
#include "analyzer/ranking/flags.h"
#include "analyzer/reports/reports.h"
#include "shared/support/text.h"

namespace tinyprof::analyzer {
namespace {

// The stacks of all processes, merged by name. Lines repeat their outer frames, so they are made only as they go out.
class NameTree {
 public:
  void add(const Ledger& ledger, const Profile& profile, Cost cost) {
    const ledger::FrameTree& frames = ledger.stacks.tree();
    std::vector<uint32_t> node_of(frames.size());  // 0 until a stack through that frame is added.
    std::vector<uint32_t> unplaced;
    names_at_.clear();
    for (const StackCosts& row : profile.stacks) {
      if (row.costs[cost] == 0) continue;
      uint32_t frame = ledger.stacks.caller_node(row.stack);
      for (; frame != 0 && node_of[frame] == 0; frame = frames[frame].caller) unplaced.push_back(frame);
      uint32_t node = node_of[frame];
      for (; !unplaced.empty(); unplaced.pop_back()) {
        node = node_of[unplaced.back()] = descend(node, ledger, frames[unplaced.back()].address);
      }
      node = descend(node, ledger, ledger.stacks.site(row.stack));
      checked_add(nodes_[node].value, row.costs[cost]);
    }
  }

  void write(Output& out) const {
    // Every node but the root, with siblings together and in the order of their names.
    std::vector<uint32_t> order(nodes_.size() - 1);
    std::iota(order.begin(), order.end(), 1);
    std::ranges::sort(order, {},
                      [&](uint32_t node) { return std::tie(nodes_[node].parent, names_[nodes_[node].name]); });

    std::string line;
    std::vector<std::pair<uint32_t, size_t>> due{{0, 0}};  // A node, and the length of the line above it.
    while (!due.empty()) {
      const auto [node, length] = due.back();
      due.pop_back();
      line.resize(length);
      if (node != 0) line.append(length == 0 ? "" : ";").append(names_[nodes_[node].name]);
      if (nodes_[node].value != 0) out.print("{} {}\n", line, nodes_[node].value);
      const auto parent_of = [&](uint32_t child) { return nodes_[child].parent; };
      const auto first = std::ranges::lower_bound(order, node, {}, parent_of);
      for (auto child = std::ranges::upper_bound(order, node, {}, parent_of); child != first;) {
        due.emplace_back(*--child, line.size());
      }
    }
  }

 private:
  struct Node {
    uint32_t parent = 0;
    uint32_t name = 0;
    uint64_t value = 0;
  };

  uint32_t descend(uint32_t node, const Ledger& ledger, uint64_t address) {
    for (const uint32_t name : names_at(ledger, address)) {
      const auto [child, added] = children_.try_emplace({node, name}, nodes_.size());
      if (added) nodes_.push_back({node, name});
      node = child->second;
    }
    return node;
  }

  // Outermost first.
  const std::vector<uint32_t>& names_at(const Ledger& ledger, uint64_t address) {
    std::vector<uint32_t>& names = names_at_[address];
    if (!names.empty()) return names;
    for (const ledger::SourceFrame& frame : ledger.names.frames(address)) {
      std::string name = terminal_safe(frame.function);
      std::ranges::replace(name, ';', ':');  // The format has no escapes.
      const auto [entry, added] = name_ids_.try_emplace(name, names_.size());
      if (added) names_.push_back(std::move(name));
      names.push_back(entry->second);
    }
    std::ranges::reverse(names);
    return names;
  }

  std::vector<Node> nodes_{Node{}};
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> children_;
  std::vector<std::string> names_;
  absl::flat_hash_map<std::string, uint32_t> name_ids_;
  absl::flat_hash_map<uint64_t, std::vector<uint32_t>> names_at_;  // For the ledger at hand.
};

void export_folded(const Invocation& invocation) {
  const ChosenCost chosen(invocation, "--cost", Cost::peak);
  NameTree tree;
  const auto charge = [&](const ImageProfile& image, auto) { tree.add(image.ledger, image.profile, chosen.cost); };
  TreeProfiler profiler(invocation,
                        {.costs = {chosen.cost}, .at = chosen.at, .until = chosen.until, .charger = charge});
  Output out(invocation.value("--output"));
  profiler.finish();
  profiler.analysis().require_heap();
  profiler.analysis().warn();
  tree.write(out);
  out.finish();
}

}  // namespace

ExportFormat folded_format() {
  return {"folded", "stacks of all processes, for flame graph tools",
          with_filter_flags({exported_cost_flag(), cost_moment_flag()}), export_folded};
}

}  // namespace tinyprof::analyzer
