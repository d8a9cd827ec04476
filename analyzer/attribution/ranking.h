// Sums one cost by call site, over the stacks of any number of ledgers.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "analyzer/attribution/label_tree.h"
#include "analyzer/attribution/place.h"
#include "analyzer/attribution/site_finder.h"
#include "analyzer/costs/accumulator.h"

namespace tinyprof::analyzer {

enum class Grouping : uint8_t { line, function, module, thread, thread_name };
constexpr auto names_of(Grouping) { return name_list("line", "function", "module", "thread", "thread-name"); }

// Whether the sites are a level of their own, below the groups.
constexpr bool holds_sites(Grouping grouping) { return grouping != Grouping::line && grouping != Grouping::function; }
// The profile that a grouping needs.
constexpr Split split_for(Grouping grouping) {
  if (grouping == Grouping::thread) return Split::by_stack_and_thread;
  return grouping == Grouping::thread_name ? Split::by_stack_and_thread_name : Split::by_stack;
}

struct Site {
  Place place;
  uint64_t value = 0;
  uint64_t blocks = 0;
  std::string via;            // The wrapper or library function that its costliest stack called, if any.
  std::vector<Site> callers;  // The costliest first. Those of a module or a thread are its sites.
};

class Ranking {
 public:
  // `depth` is how many levels of callers to keep.
  explicit Ranking(Grouping grouping = Grouping::line, size_t depth = 0) : grouping_(grouping), depth_(depth) {}
  // For a cost that may be negative.
  Ranking(Cost cost, Grouping grouping, size_t depth)
      : grouping_(grouping), depth_(depth), is_signed_(is_signed(cost)) {}
  // By line. The callers of a site with no name are the nearest functions that have one, and other sites have none.
  static Ranking with_named_callers();

  Ranking(Ranking&&) = default;
  Ranking& operator=(Ranking&&) = default;
  void add(const ReplayResult& ledger, SiteFinder& finder, std::span<const Charge> charges);
  // Keeps the threads that are added from now on apart from those of other recordings.
  void begin_recording(std::string name) { recording_ = std::move(name); }

  // The costliest first, and in the order of their names where they cost the same.
  [[nodiscard]] std::vector<Site> top(size_t max_sites, size_t max_callers = 0) const {
    return sites_of(tree_.children(0), max_sites, max_callers);
  }
  [[nodiscard]] size_t size() const { return tree_.children(0).size(); }
  // For a signed cost, the two above take sites by their distance from 0. These take those on one side of it.
  enum class Side : uint8_t { any, positive, negative };
  struct Part {
    std::vector<Site> top;
    size_t size = 0;
    uint64_t total = 0;
  };
  [[nodiscard]] Part part(Side side, size_t max_sites, size_t max_callers) const;
  [[nodiscard]] uint64_t total() const { return sums_[0].value; }

 private:
  static constexpr uint32_t no_place = UINT32_MAX;
  // Two indexes into `places_`: the frame's own, and the one that it is summed under.
  struct Frame {
    uint32_t place;
    uint32_t group;
  };
  struct Sum {
    uint64_t value = 0;
    uint64_t blocks = 0;
    uint64_t costliest = 0;  // The weight of the stack that `place` and `via` are from.
    uint32_t place = 0;
    uint32_t via = no_place;
  };

  [[nodiscard]] bool is_negative(uint64_t value) const { return is_signed_ && static_cast<int64_t>(value) < 0; }
  [[nodiscard]] uint64_t weight(uint64_t value) const { return is_negative(value) ? -value : value; }
  [[nodiscard]] std::vector<Site> sites_of(std::vector<uint32_t> nodes, size_t limit, size_t max_callers) const;
  uint32_t descend(uint32_t parent, Frame frame, const Charge& charge);
  Frame group_of(const ReplayResult& ledger, FramePosition site, const Charge& charge);
  Frame frame_at(const ReplayResult& ledger, FramePosition position, Grouping grouping);

  Grouping grouping_;
  size_t depth_;
  bool is_signed_ = false;
  std::string recording_;
  bool keeps_named_callers_ = false;
  LabelTree tree_;               // The root's children are the sites, and their children are their callers.
  std::deque<Sum> sums_{Sum{}};  // By node.
  Places places_;
  absl::flat_hash_map<std::tuple<uint64_t, uint32_t, Grouping>, Frame> frames_;  // For the ledger at hand.
};

}  // namespace tinyprof::analyzer
