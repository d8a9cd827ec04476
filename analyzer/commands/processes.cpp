// `processes`: the tree of process images, each with its peak and how it ended.

#include "analyzer/commands/commands.h"
#include "analyzer/figures/tree_profiler.h"
#include "analyzer/render/table.h"
namespace tinyprof::analyzer {
namespace {

void write_tree(std::span<const ImageSummary> images, Output& out) {
  constexpr size_t max_indent = 16;
  constexpr size_t width = 72;
  using enum Table::Column::Alignment;
  StyledTable table({{right, 8, 0},
                     {right, 11, 1},
                     {right, 11, 1},
                     {right, 11, 1},
                     {right, 13, 1},
                     {right, 11, 1},
                     {left, 10},
                     {left}});
  table.add({"pid", "peak", "lost", "leaked", "calls", "RSS", "ended", "command"}, Style::heading);
  for (const auto [index, depth] : in_tree_order(images)) {
    const ImageSummary& image = images[index];
    const auto cost = [&](Cost which) { return image.heap_recorded ? format_cost(which, image.totals[which]) : "-"; };
    const std::string command = std::string(2 * std::min<size_t>(depth, max_indent), ' ') + image.command(width) +
                                (image.process.origin == Origin::fork ? " (fork)" : "") +
                                (image.complete || !image.heap_recorded ? "" : " (incomplete)");
    const std::string lost = image.process.lost_bytes || !image.heap_recorded ? cost(Cost::lost) : "unknown";
    table.add({fmt::to_string(image.process.pid), cost(Cost::peak), lost, cost(Cost::leaked), cost(Cost::calls),
               image.rss ? format_bytes(image.rss->bytes) : "-", image.ending(), command});
  }
  table.write(out);
}

}  // namespace

void write_processes(const Query& query, Output& out) {
  TreeProfiler tree(query, {.costs = {Cost::leaked}});
  const std::vector<ImageSummary>& images = tree.finish().images;
  tree.analysis().write_caveats(out);
  if (!out.is_text()) {
    for (const auto [index, depth] : in_tree_order(images))
      images[index].add_fields(Row(out, "process").number("depth", depth));
    return;
  }
  write_tree(images, out);
  const int32_t pid = tree.primary_summary().process.pid;
  if (pid != 0 && !query.recording.pid) out.print("\nNext: {} --pid {}\n", query.next.report("overview"), pid);
}

}  // namespace tinyprof::analyzer
