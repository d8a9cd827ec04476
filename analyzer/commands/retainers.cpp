// `retainers`: what keeps the reachable heap alive, from each root down.
#include <algorithm>

#include "analyzer/attribution/retainer_tree.h"
#include "analyzer/commands/commands.h"
#include "analyzer/figures/tree_profiler.h"
#include "analyzer/render/table.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

void write_retainer_rows(const RetainerTree::Selection& selection, Output& out) {
  for (const Retainer& retainer : selection.rows) {
    Row row(out, "retainer");
    row.number("depth", retainer.depth)
        .text("name", retainer.place.function)
        .number("bytes", retainer.retained.bytes)
        .number("blocks", retainer.retained.blocks)
        .text("file", retainer.place.file)
        .number("line", retainer.place.line);
    if (retainer.root) {
      row.word("root", name_of(*retainer.root));
      continue;
    }
    row.text("module", retainer.place.module)
        .number("own_bytes", retainer.own.bytes())
        .number("own_blocks", retainer.own.blocks())
        .texts("classes", retainer.own.classes());
  }
  Row(out, "retainers")
      .number("reachable_bytes", selection.total.bytes)
      .number("reachable_blocks", selection.total.blocks)
      .number("rows", selection.rows.size() + selection.rows_left_out)
      .number("displayed_rows", selection.rows.size())
      .number("left_out", selection.bytes_left_out);
}

void write_retainer_table(const RetainerTree::Selection& selection, Output& out) {
  constexpr size_t max_indent = 12;
  StyledTable table(">><");
  const auto add = [&](uint64_t bytes, const std::string& text, Style style) {
    table.add({format_bytes(bytes), share_cell(bytes, selection.total.bytes), text}, style);
  };
  for (const Retainer& row : selection.rows) {
    if (row.root) {
      add(row.retained.bytes, row.root_text(), Style::heading);
      continue;
    }
    const bool holds_more = row.retained.blocks != row.own.blocks();
    add(row.retained.bytes,
        fmt::format("{:{}}{} from {}{}", "", 2 * std::min(row.depth, max_indent), row.own.blocks_text(),
                    site_text(row.place),
                    holds_more ? fmt::format(", {} of their own", format_bytes(row.own.bytes())) : ""),
        Style::plain);
  }
  if (selection.rows_left_out != 0) {
    add(selection.bytes_left_out,
        fmt::format("in {}, at any depth; --top N shows them", count_of(selection.rows_left_out, "smaller row")),
        Style::faint);
  }
  table.write(out);
}

// The site whose own blocks are largest.
const Retainer* largest_site(const RetainerTree::Selection& selection) {
  const auto most = std::ranges::max_element(selection.rows, {}, [](const Retainer& row) { return row.own.bytes(); });
  return most == selection.rows.end() || most->root || most->place.function == no_stack_name ? nullptr : &*most;
}

}  // namespace

void write_retainers(const RetainersOptions& options, Output& out) {
  RetainerTree retainers;
  const auto charge = [&](const ImageProfile& image, auto) {
    if (!image.profile.scan) return;
    SiteFinder finder(image.ledger, image.profile, options.wrappers);
    retainers.add(image.ledger, image.profile.scan->names, finder);
  };
  TreeProfiler tree(options,
                    {.costs = {Cost::reachable}, .at = options.at, .charger = charge, .needs_retainers = true});
  const Costs& totals = tree.finish().totals;
  tree.analysis().require_heap();
  tree.scans().require("the retainers");
  const RetainerTree::Selection selection = retainers.largest(options.max_rows);

  tree.analysis().write_caveats(out);
  if (!out.is_text()) {
    write_retainer_rows(selection, out);
    return tree.scans().write(out);
  }
  out.print("{} (each row holds those indented below it; its size is what would be lost without it)\n",
            out.styled(Style::heading, "reachable: " + format_bytes(selection.total.bytes)));
  tree.scans().write(out);
  write_retainer_table(selection, out);
  if (totals[Cost::lost] != 0)
    out.line(Style::faint, "Nothing holds another {}, which `leaks` lists", format_bytes(totals[Cost::lost]));
  if (const Retainer* site = largest_site(selection); site != nullptr && tree.analysis().can_replay_again()) {
    out.print("Next: {}{} --match {} --depth 6\n", options.next.top(Cost::reachable), options.at_argument,
              shell_quote(pattern_for(site->place)));
  }
}

}  // namespace tinyprof::analyzer
