#include "analyzer/ranking/ranking.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>
#include <utility>

namespace tinyprof::analyzer {
namespace {

constexpr uint32_t none = UINT32_MAX;

struct ByName {
  static auto key(const Place& p) { return std::tie(p.function, p.file, p.line, p.module, p.pid, p.thread); }
  bool operator()(const Place& a, const Place& b) const { return key(a) < key(b); }
};

}  // namespace

std::vector<Charge> charges(const Profile& profile, Cost cost) {
  std::vector<Charge> charges;
  for (const auto& [stack, thread, costs] : profile.stacks) {
    if (costs[cost] != 0) charges.push_back({stack, thread, costs[cost], costs.blocks(cost)});
  }
  return charges;
}

// The root's children are the sites, and their children are their callers.
class Ranking::Tree {
 public:
  Tree(Grouping grouping, size_t depth) : grouping_(grouping), depth_(depth) {}

  void add(const Ledger& ledger, SiteFinder& finder, std::span<const Charge> charges) {
    frames_.clear();
    for (const Charge& charge : charges) {
      checked_add(nodes_[0].value, charge.value);
      FramePosition position = finder.site(charge.stack);
      uint32_t node = 0;
      size_t levels = depth_ + 1;
      if (grouping_ == Grouping::module || grouping_ == Grouping::thread) {
        const uint32_t whole = number_of(whole_of(ledger, position, charge));
        node = descend(node, {whole, whole}, charge);
        --levels;
      }
      for (size_t level = 0; level < levels && (position || level == 0); ++level) {
        if (node = descend(node, frame_at(ledger, position, grouping_), charge); level == 0)
          note_via(node, ledger, finder, charge);
        if (level + 1 < levels) position = finder.caller(position);
      }
      if (keeps_named_callers) add_named_caller(node, ledger, finder, position, charge);
    }
  }

  [[nodiscard]] std::vector<Site> children(uint32_t parent, size_t limit, size_t max_callers) const {
    std::vector<uint32_t> order = children_of(parent);
    const auto cut = order.begin() + static_cast<ptrdiff_t>(std::min(limit, order.size()));
    std::ranges::partial_sort(order, cut, [&](uint32_t a, uint32_t b) {
      if (nodes_[a].value != nodes_[b].value) return nodes_[a].value > nodes_[b].value;
      return ByName()(*places_[nodes_[a].place], *places_[nodes_[b].place]);
    });
    std::vector<Site> sites;
    for (const uint32_t index : std::span(order.begin(), cut)) {
      const Node& node = nodes_[index];
      sites.push_back({*places_[node.place], node.value, node.blocks,
                       node.via == none ? "" : places_[node.via]->function, children(index, max_callers, max_callers)});
    }
    return sites;
  }

  [[nodiscard]] size_t size() const { return children_of(0).size(); }
  [[nodiscard]] uint64_t total() const { return nodes_[0].value; }

  bool keeps_named_callers = false;

 private:
  // Numbers of places: the frame's own, and the one that it is summed under.
  struct Frame {
    uint32_t place;
    uint32_t group;
  };

  struct Node {
    uint64_t value = 0;
    uint64_t blocks = 0;
    uint64_t costliest = 0;  // The value of the stack that `place` and `via` are from.
    uint32_t place = 0;
    uint32_t via = none;
    uint32_t last_child = 0;  // These two are 0 if there is none.
    uint32_t older_sibling = 0;
  };

  [[nodiscard]] std::vector<uint32_t> children_of(uint32_t parent) const {
    std::vector<uint32_t> children;
    for (uint32_t child = nodes_[parent].last_child; child != 0; child = nodes_[child].older_sibling)
      children.push_back(child);
    return children;
  }

  uint32_t descend(uint32_t parent, Frame frame, const Charge& charge) {
    const auto [child, added] = links_.try_emplace({parent, frame.group}, nodes_.size());
    if (added) nodes_.push_back({.older_sibling = std::exchange(nodes_[parent].last_child, child->second)});
    Node& node = nodes_[child->second];
    node.value += charge.value;
    node.blocks += charge.blocks;
    if (charge.value >= node.costliest) {
      node.costliest = charge.value;
      node.place = frame.place;
    }
    return child->second;
  }

  void add_named_caller(uint32_t node, const Ledger& ledger, SiteFinder& finder, FramePosition position,
                        const Charge& charge) {
    if (places_[nodes_[node].place]->named) return;
    while (position && ledger.names.known_frames(position.address).empty()) position = finder.caller(position);
    if (position) descend(node, frame_at(ledger, position, Grouping::function), charge);
  }

  void note_via(uint32_t node, const Ledger& ledger, SiteFinder& finder, const Charge& charge) {
    if (charge.value < nodes_[node].costliest) return;
    const FramePosition callee = finder.callee_of_site(charge.stack);
    nodes_[node].via = callee ? frame_at(ledger, callee, grouping_).place : none;
  }

  [[nodiscard]] Place whole_of(const Ledger& ledger, FramePosition site, const Charge& charge) const {
    Place whole;
    if (grouping_ == Grouping::thread) {
      whole.pid = ledger.process ? ledger.process->pid : 0;
      whole.thread = charge.thread;
    } else if (const ledger::ModuleNote* module = ledger.names.module(site.address)) {
      whole.module = module->path;
    }
    return whole;
  }

  Frame frame_at(const Ledger& ledger, FramePosition position, Grouping grouping) {
    const auto [entry, added] = frames_.try_emplace({position.address, position.inlined, grouping});
    if (!added) return entry->second;
    Place place = place_at(ledger, position);
    const uint32_t own = number_of(place);
    if (grouping == Grouping::function) place.line = 0;
    return entry->second = {own, number_of(place)};
  }

  uint32_t number_of(const Place& place) {
    const auto [entry, added] = numbers_.try_emplace(place, places_.size());
    if (added) places_.push_back(&entry->first);
    return entry->second;
  }

  Grouping grouping_;
  size_t depth_;
  std::deque<Node> nodes_{Node{}};
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> links_;
  std::map<Place, uint32_t, ByName> numbers_;
  std::vector<const Place*> places_;
  absl::flat_hash_map<std::tuple<uint64_t, uint32_t, Grouping>, Frame> frames_;  // For the ledger at hand.
};

Ranking::Ranking(Grouping grouping, size_t depth) : tree_(std::make_unique<Tree>(grouping, depth)) {}

Ranking Ranking::with_named_callers() {
  Ranking ranking;
  ranking.tree_->keeps_named_callers = true;
  return ranking;
}

Ranking::Ranking(Ranking&&) noexcept = default;
Ranking& Ranking::operator=(Ranking&&) noexcept = default;
Ranking::~Ranking() = default;

void Ranking::add(const Ledger& ledger, SiteFinder& finder, std::span<const Charge> charges) {
  tree_->add(ledger, finder, charges);
}

std::vector<Site> Ranking::top(size_t max_sites, size_t max_callers) const {
  return tree_->children(0, max_sites, max_callers);
}

size_t Ranking::size() const { return tree_->size(); }
uint64_t Ranking::total() const { return tree_->total(); }

}  // namespace tinyprof::analyzer
