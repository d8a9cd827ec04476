// `processes`: the tree of process images, each with its peak and how it ended.
#include <map>

#include "analyzer/figures/tree_profiler.h"
#include "analyzer/reports/reports.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t tree_command_width = 72;
constexpr size_t max_indent = 16;

struct Placed {
  const ImageSummary* image;
  size_t depth;
};

// Each image before those that it started. What a process becomes by `exec` stays at its depth.
std::vector<Placed> in_tree_order(const std::vector<ImageSummary>& images) {
  std::map<uint32_t, const ImageSummary*> earlier;
  std::map<const ImageSummary*, std::vector<const ImageSummary*>> children;
  for (const ImageSummary& image : images) {
    const auto parent = earlier.find(image.process.parent_image);
    children[parent != earlier.end() ? parent->second : nullptr].push_back(&image);
    if (image.process.image != 0) earlier.emplace(image.process.image, &image);
  }
  std::vector<Placed> order;
  std::vector<Placed> due{{nullptr, 0}};
  while (!due.empty()) {
    const Placed parent = due.back();
    due.pop_back();
    if (parent.image != nullptr) order.push_back(parent);
    const std::vector<const ImageSummary*>& started = children[parent.image];
    for (size_t i = started.size(); i-- > 0;) {
      const bool deeper = parent.image != nullptr && started[i]->process.pid != parent.image->process.pid;
      due.push_back({started[i], parent.depth + (deeper ? 1 : 0)});
    }
  }
  return order;
}

void write_tree(const Invocation& invocation, const std::vector<Placed>& tree, const ImageSummary& lead) {
  Output& out = invocation.out();
  constexpr std::string_view columns = "{:>8} {:>11} {:>11} {:>13} {:>11}  {:<10}  {}";
  out.print("{}\n", out.styled(Style::heading,
                               fmt::format(columns, "pid", "peak", "leaked", "calls", "RSS", "ended", "command")));
  for (const auto& [image, depth] : tree) {
    const auto cost = [image = image](Cost which) {
      return image->heap_recorded ? format_cost(which, image->totals[which]) : "-";
    };
    const std::string command = std::string(2 * std::min(depth, max_indent), ' ') + image->command(tree_command_width) +
                                (image->process.origin == "fork" ? " (fork)" : "") +
                                (image->complete || !image->heap_recorded ? "" : " (incomplete)");
    out.print(columns, image->process.pid, cost(Cost::peak), cost(Cost::leaked), cost(Cost::calls),
              image->rss ? format_bytes(image->rss->bytes) : "-", image->ending(), command);
    out.write("\n");
  }
  if (lead.process.pid == 0 || invocation.has("--pid")) return;
  out.print("\nNext: {} --pid {}\n", invocation.next_command("overview"), lead.process.pid);
}

int run_processes(const Invocation& invocation) {
  TreeProfiler profiler(invocation, {.costs = {Cost::leaked}});
  const std::vector<Placed> tree = in_tree_order(profiler.finish().images);
  profiler.analysis().write_caveats(invocation.out(), invocation.format());
  if (invocation.format() == Format::text) {
    write_tree(invocation, tree, profiler.lead_summary());
    return 0;
  }
  for (const auto& [image, depth] : tree) {
    image->add_fields(Row(invocation.out(), Format::jsonl, "process").number("depth", depth));
  }
  return 0;
}

}  // namespace

Command processes_command() {
  return {"processes",
          "The process tree, with each image's peak and exit status",
          {recording_argument()},
          {"tinyprof-analyze processes RECORDING"},
          run_processes};
}

}  // namespace tinyprof::analyzer
