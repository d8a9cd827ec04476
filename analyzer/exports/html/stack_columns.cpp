#include "analyzer/exports/html/stack_columns.h"

#include <algorithm>

#include "analyzer/exports/html/limits.h"
#include "analyzer/render/cells.h"

namespace tinyprof::analyzer::html {
namespace {

// The stacks that are left of a table, at one limit or several.
class PrunedStacks {
 public:
  struct Row {
    uint32_t leaf = 0;
    uint32_t site_height = 0;  // Above the leaf.
    uint32_t group = 0;
  };

  explicit PrunedStacks(const Pruning& pruning)
      : pruning_(pruning), nodes_(pruning.table().tree().nodes()), copies_(nodes_.size()) {}

  uint32_t row_of(const Pruning::Form& form) {
    const auto [entry, added] = row_numbers_.try_emplace(form, rows.size());
    if (added) rows.push_back(make_row(form));
    return entry->second;
  }

  LabelTree tree;
  std::vector<Row> rows;

 private:
  uint32_t copy_of(uint32_t node) {
    if (node != 0 && copies_[node] == 0) copies_[node] = tree.child(copy_of(nodes_[node].parent), nodes_[node].label);
    return copies_[node];
  }

  Row make_row(const Pruning::Form& form) {
    Row row{.leaf = copy_of(form.outer), .group = form.group};
    if (!form.is_whole) {
      const bool has_site = form.site != 0 || form.inner != 0;
      row.leaf = tree.child(row.leaf, has_site ? FrameTable::smaller_frames : FrameTable::smaller_sites);
    }
    for (const uint32_t frame : pruning_.inner_frames(form)) row.leaf = tree.child(row.leaf, frame);
    if (form.site == 0) return row;
    row.site_height = form.is_whole ? 0 : 1;
    for (uint32_t node = form.outer; node != form.site; node = nodes_[node].parent) ++row.site_height;
    return row;
  }

  const Pruning& pruning_;
  const std::vector<LabelTree::Node>& nodes_;
  std::vector<uint32_t> copies_;
  absl::flat_hash_map<Pruning::Form, uint32_t> row_numbers_;
};

// Depth first and with the children in one order, so that equal subtrees are equal text. Gives each node's place.
std::vector<uint32_t> write_nodes(const LabelTree& tree, FrameList& frames, StackColumns& columns) {
  std::vector<uint32_t> places(tree.nodes().size());
  std::vector<std::pair<uint32_t, int64_t>> due{{0, 0}};  // A node and its depth.
  for (int64_t last_depth = 0; !due.empty();) {
    const auto [node, depth] = due.back();
    due.pop_back();
    if (node != 0) {
      columns.frames.push_back(frames.number_of(tree.nodes()[node].label));
      columns.returns.push_back(std::exchange(last_depth, depth) + 1 - depth);
      places[node] = static_cast<uint32_t>(columns.frames.size());
    }
    std::vector<uint32_t> children = tree.children(node);
    std::ranges::sort(children, std::greater<>(), [&](uint32_t child) { return tree.nodes()[child].label; });
    for (const uint32_t child : children) due.emplace_back(child, depth + 1);
  }
  return places;
}

// In the order of their leaves. Gives each row's place.
std::vector<uint32_t> write_rows(const PrunedStacks& stacks, FrameList& frames, StackColumns& columns) {
  const std::vector<uint32_t> node_places = write_nodes(stacks.tree, frames, columns);
  std::vector<std::pair<uint32_t, uint32_t>> order;
  order.reserve(stacks.rows.size());
  for (uint32_t row = 0; row < stacks.rows.size(); ++row) order.emplace_back(node_places[stacks.rows[row].leaf], row);
  std::ranges::sort(order);
  std::vector<uint32_t> places(order.size());
  for (uint32_t last_leaf = 0; const auto& [leaf, number] : order) {
    const PrunedStacks::Row& row = stacks.rows[number];
    places[number] = static_cast<uint32_t>(columns.groups.size());
    columns.leaf_steps.push_back(leaf - std::exchange(last_leaf, leaf));
    columns.site_heights.push_back(row.site_height);
    columns.groups.push_back(row.group);
    uint32_t site = row.leaf;
    for (uint32_t height = 0; height < row.site_height; ++height) site = stacks.tree.nodes()[site].parent;
    frames.site(stacks.tree.nodes()[site].label);
  }
  return places;
}

int64_t as_number(Cost cost, uint64_t value) {
  return static_cast<int64_t>(std::min<__int128>(number_of(cost, value), INT64_MAX));
}

void write_moments(const SelectableTime& time, std::vector<Cohort> cohorts, View& view) {
  const MomentGrid& grid = time.cohorts.grid();
  std::vector<int64_t> places(grid.size() + 1, static_cast<int64_t>(grid.kept().size()));
  for (int64_t place = 0; const MomentGrid::Index moment : grid.kept()) {
    const MomentGrid::Point& point = grid.points()[moment];
    places[moment] = place++;
    view.chart.moments.times_ns.push_back(point.time_ns);
    view.chart.moments.bytes.push_back(point.heap_bytes);
    view.chart.is_peak.push_back(point.is_peak ? 1 : 0);
    view.chart.seqs.push_back(time.seqs[moment]);
  }
  std::ranges::stable_sort(cohorts, {}, &Cohort::row);
  StackColumns::Cohorts& columns = view.stacks.cohorts;
  for (Cohort last; const Cohort& cohort : cohorts) {
    columns.row_steps.push_back(cohort.row - last.row);
    columns.born_steps.push_back(places[cohort.born] - (cohort.row == last.row ? places[last.born] : 0));
    columns.lives.push_back(places[cohort.died] - places[cohort.born]);
    columns.bytes.push_back(as_number(Cost::bytes, cohort.amount.bytes));
    columns.blocks.push_back(as_number(Cost::calls, cohort.amount.blocks));
    last = cohort;
  }
}

void fill(View& view, const Pruning& pruning, size_t node_limit, const SelectableTime* time, FrameList& frames) {
  const std::deque<StackTable::Row>& rows = pruning.table().rows();
  PrunedStacks stacks(pruning);
  std::vector<uint32_t> pruned_rows;
  pruned_rows.reserve(rows.size());
  for (uint32_t row = 0; row < rows.size(); ++row)
    pruned_rows.push_back(stacks.row_of(pruning.form_of(row, node_limit)));
  std::vector<Cohort> cohorts = time != nullptr ? time->cohorts.sorted() : std::vector<Cohort>();
  for (uint32_t row = UINT32_MAX, pruned = 0; Cohort & cohort : cohorts) {
    if (std::exchange(row, cohort.row) != cohort.row)
      pruned = stacks.row_of(pruning.form_of(row, time->cohorts.node_limit()));
    cohort.row = pruned;
  }

  const std::vector<uint32_t> places = write_rows(stacks, frames, view.stacks);
  for (CostColumn& column : view.costs) {
    std::vector<uint64_t> sums(places.size());
    for (size_t row = 0; row < rows.size(); ++row) sums[places[pruned_rows[row]]] += rows[row].costs[column.cost];
    for (const uint64_t sum : sums) column.values.push_back(as_number(column.cost, sum));
    const CostColumn& first_equal = *std::ranges::find(view.costs, column.values, &CostColumn::values);
    if (&first_equal != &column && !sums.empty()) {
      column.same_as = first_equal.key;
      column.values = {};
    }
  }
  if (time == nullptr) return;
  for (Cohort& cohort : cohorts) cohort.row = places[cohort.row];
  write_moments(*time, std::move(cohorts), view);
}

void note_cuts(View& view, size_t nodes, size_t node_limit, const SelectableTime* time) {
  if (node_limit < nodes) {
    view.left_out.push_back(
        fmt::format("Parts of the smallest stacks: {} of {} frames are kept. The pprof and folded exports have all.",
                    format_count(node_limit), format_count(nodes)));
  }
  if (time == nullptr) return;
  if (const MomentGrid& grid = time->cohorts.grid(); grid.is_coarsened()) {
    view.left_out.push_back(
        fmt::format("Finer time: a selection snaps to one of {} moments. An export with --since and --until has more.",
                    format_count(grid.kept().size())));
  }
  if (time->cohorts.node_limit() < std::min(nodes, node_limit)) {
    view.left_out.push_back(
        fmt::format("At a moment or in a range, parts of the smallest stacks: {} of {} frames are kept. "
                    "An export of one process, or with --since and --until, has more.",
                    format_count(time->cohorts.node_limit()), format_count(nodes)));
  }
}

}  // namespace

size_t node_limit_for(size_t max_bytes) { return std::min(max_nodes, max_bytes); }
size_t cohort_limit_for(size_t max_bytes) { return std::min(max_cohorts, max_bytes / 8); }

std::string packed_within(const View& view, const Pruning& pruning, const SelectableTime* time, FrameList& frames,
                          size_t max_bytes) {
  const size_t nodes = pruning.table().tree().nodes().size();
  size_t node_limit = std::min(nodes, node_limit_for(max_bytes));
  size_t cohort_limit = cohort_limit_for(max_bytes);
  for (;;) {
    if (time != nullptr) time->cohorts.fit(node_limit, cohort_limit);
    View filled = view;
    fill(filled, pruning, node_limit, time, frames);
    note_cuts(filled, nodes, node_limit, time);
    std::string text = packed(filled);
    // Pruning adds frames of its own.
    const double excess =
        std::max(percent_of(text.size(), max_bytes), percent_of(filled.stacks.frames.size(), max_nodes / 4 * 5));
    if (excess <= 100 || node_limit == 0) return text;
    const auto lowered = [&](size_t limit) { return static_cast<size_t>(static_cast<double>(limit) * 75 / excess); };
    node_limit = lowered(node_limit);
    cohort_limit = std::max(lowered(cohort_limit), cohort_limit_for(max_bytes) / 2);
  }
}

}  // namespace tinyprof::analyzer::html
