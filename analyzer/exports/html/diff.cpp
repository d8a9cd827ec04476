// The page that compares two recordings: one view, whose groups are the two sides.
#include "analyzer/commands/compare/heap_diff.h"
#include "analyzer/exports/html/document.h"
#include "analyzer/exports/html/export.h"
#include "analyzer/exports/html/limits.h"
#include "analyzer/exports/html/sources.h"
#include "analyzer/exports/html/stack_columns.h"
#include "analyzer/exports/html/verdict.h"
#include "analyzer/exports/html/view_maker.h"

namespace tinyprof::analyzer {
namespace html {
namespace {

std::string command_of(const Query& query, const Measurement& side) {
  const std::optional<Receipt>& receipt = side.analysis().recording().receipt;
  const size_t more = query.more_recordings.size();
  return shown(query.recording.path.string()) + (more == 0 ? "" : fmt::format(" and {} more", more)) +
         (receipt ? ": " + shown(receipt->command) : "");
}

Comparison comparison_of(const DiffOptions& options, const HeapDiff& diff, FrameList& frames) {
  Comparison comparison;
  comparison.commands = {command_of(options.before, diff.before), command_of(options.after, diff.after)};
  for (const HeapDiff::TotalCells& cells : diff.total_cells()) {
    const bool is_estimate = cells.cost && info(*cells.cost).if_sampled == CostInfo::IfSampled::estimated;
    const auto about = [&](const Measurement& side) { return is_estimate && side.sum.sample_bytes() != 0; };
    const auto marked = [](bool is_marked, const std::string& text) { return is_marked ? "≈ " + text : text; };
    comparison.totals.push_back({cells.name, marked(about(diff.before), cells.before),
                                 marked(about(diff.after), cells.after),
                                 marked(about(diff.before) || about(diff.after), cells.change),
                                 cells.growth + (cells.is_noise ? ", within noise" : "")});
  }
  // These come first, so that each function has the name and the line that the text report gives it.
  for (const Change& change : diff.changes) comparison.changed_frames.push_back(frames.number_of(change.place));
  return comparison;
}

// Those of the changed functions' lines that the later recording has. The source is taken to be that of its build.
std::set<uint32_t> lines_of_after(const HeapDiff& diff, FrameList& frames) {
  std::set<Place, ByName> sites;
  for (const auto& [cost, ranking] : diff.after.lines) {
    for (Site& site : ranking.top(SIZE_MAX)) sites.insert(std::move(site.place));
  }
  std::set<uint32_t> lines;
  for (const Change& change : diff.changes) {
    if (sites.contains(change.place)) lines.insert(frames.number_of(change.place));
  }
  return lines;
}

}  // namespace
}  // namespace html

void export_diff_html(const DiffOptions& diff, const PageOptions& page) {
  const html::SourceFolders sources(page.source_folders);
  html::Document document(page.file);
  html::FrameList frames;
  StackTable table(frames.table());
  const HeapDiff found(diff, [&](bool is_after, const ImageProfile& image, SiteFinder& finder, auto costs) {
    table.add({image.ledger, image.profile, costs, [&](uint32_t) { return is_after ? 1U : 0U; }}, finder);
  });

  html::PageData data;
  data.comparison = html::comparison_of(diff, found, frames);
  data.command = data.comparison->commands.back();
  html::add_verdict(found.before.sum, "Before: ", data);
  html::add_verdict(found.after.sum, "After: ", data);
  html::View view;
  view.groups = {"before", "after"};
  for (const Cost cost : found.costs) {
    view.costs.push_back(
        html::column_for(cost, std::max(found.before.sum.sample_bytes(), found.after.sum.sample_bytes())));
    if (view.first_cost.empty() && !found.changes.empty() && found.changes.front().distance(cost) != 0)
      view.first_cost = info(cost).name;
  }
  data.totals.view = 0;
  data.packed_views = {html::packed_within(view, Pruning(table, found.costs), nullptr, frames, html::views_bytes)};
  data.packed_processes = html::packed(std::vector<html::ProcessRow>());
  sources.add_excerpts(frames, html::lines_of_after(found, frames), data);
  const ComparableNames names(found.before, found.after, found.costs);
  data.packed_symbols = frames.pack([&](Place& place) { return names.key_of(place); });
  document.write(data);
  found.before.sum.warn();
  found.after.sum.warn();
}

}  // namespace tinyprof::analyzer
