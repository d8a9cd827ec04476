#include "analyzer/exports/html/processes.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analyzer/exports/html/limits.h"
#include "analyzer/exports/images.h"

namespace tinyprof::analyzer::html {
namespace {

constexpr size_t max_command_bytes = 1000;
constexpr size_t max_label_bytes = 200;
constexpr size_t short_command_bytes = 60;

// The program, and the arguments that at most half of its runs have. Empty if there is no such argument.
std::string distinct_part(std::span<const std::string> arguments, size_t runs,
                          const absl::flat_hash_map<std::string_view, size_t>& uses) {
  std::string text = shell_quote(program_name(arguments.front()));
  std::set<std::string_view> added;
  for (const std::string& argument : arguments.subspan(1)) {
    if (uses.at(argument) <= runs / 2 && added.insert(argument).second) {
      text += " " + shell_quote(argument);
    } else if (!text.ends_with(" …")) {
      text += " …";
    }
  }
  return added.empty() ? "" : text;
}

}  // namespace

std::map<const RecordedImage*, size_t> images_with_views(const RecordingSum& sum) {
  std::map<const RecordedImage*, size_t> weights;
  const auto choose = [&](const RecordedImage* image) {
    constexpr double least_calls = 1000;
    if (weights.size() < max_image_views)
      weights[image] = static_cast<size_t>(std::sqrt(least_calls + static_cast<double>(image->process.calls)));
  };
  std::vector<const RecordedImage*> by_heap;
  for (const TreeProfiler& tree : sum.trees()) {
    for (const RecordedImage& image : tree.analysis().images()) {
      by_heap.push_back(&image);
      if (tree.is_primary(image) || &image == &tree.analysis().images()[tree.analysis().recording().main])
        choose(&image);
    }
  }
  std::vector<const RecordedImage*> by_rss = by_heap;
  std::ranges::stable_sort(by_heap, std::greater<>(), [](auto* image) { return image->process.peak_bytes; });
  std::ranges::stable_sort(by_rss, std::greater<>(), [](auto* image) { return image->process.peak_rss_bytes; });
  for (size_t rank = 0; rank < by_heap.size(); ++rank) {
    choose(by_heap[rank]);
    choose(by_rss[rank]);
  }
  return weights;
}

std::optional<HeapFigures> heap_figures(const Costs& totals, std::optional<uint64_t> lost, uint64_t sample_bytes,
                                        bool is_partial) {
  if (is_partial && totals[Cost::calls] == 0) return std::nullopt;
  const auto error = [&](Cost cost) {
    return totals[cost] == 0 ? 0 : relative_error(cost, totals[cost], sample_bytes);
  };
  return HeapFigures{.calls = totals[Cost::calls],
                     .bytes = totals[Cost::bytes],
                     .peak = totals[Cost::peak],
                     .leaked = totals[Cost::leaked],
                     .lost = lost,
                     .is_partial = is_partial,
                     .estimated = sample_bytes != 0,
                     .bytes_error = error(Cost::bytes),
                     .peak_error = error(Cost::peak),
                     .leaked_error = error(Cost::leaked)};
}

const ProcessRow& ProcessList::add(const RecordingSum& sum, const TreeProfiler& tree, const ImageProfile& image,
                                   std::optional<size_t> view) {
  const ImageSummary& summary = tree.figures().images.back();
  const ReplayResult& ledger = image.ledger;
  const Receipt::Process process = describe_image(image.image, ledger);
  ProcessRow& row = rows_.emplace_back();
  row.id = fmt::format("{}.{}", process.pid, sum.is_several() ? rows_.size() : process.image);
  row.pid = process.pid;
  if (sum.is_several()) row.label = shown(sum.name_of(tree), max_label_bytes) + ": ";
  if (process.origin == Origin::fork) row.label += "(fork) ";
  row.command = shown(shell_command(process.argv), max_command_bytes);
  arguments_.push_back(process.argv);
  row.totals = {.heap = {},
                .peak_rss = summary.rss ? std::optional(summary.rss->bytes) : std::nullopt,
                .start_ns = process.start_ns,
                .end_ns = process.end_ns,
                .ending = ledger.process ? summary.ending() : "",
                .was_killed = summary.process.signal.has_value(),
                .view = view};
  if (ledger.events > 0 && ledger.heap_recorded())
    row.totals.heap =
        heap_figures(summary.totals, summary.process.lost_bytes, ledger.sample_bytes(), summary.has_unseen_heap);
  return row;
}

void ProcessList::label_rows() {
  struct Program {
    size_t runs = 0;
    absl::flat_hash_map<std::string_view, size_t> uses;  // How many of its runs have an argument.
  };
  absl::flat_hash_map<std::string_view, Program> programs;
  for (const std::vector<std::string>& arguments : arguments_) {
    Program& program = programs[arguments.front()];
    ++program.runs;
    for (const std::string_view argument : std::set<std::string_view>(arguments.begin(), arguments.end()))
      ++program.uses[argument];
  }
  for (size_t index = 0; index < rows_.size(); ++index) {
    ProcessRow& row = rows_[index];
    const auto& [runs, uses] = programs[arguments_[index].front()];
    const std::string part =
        row.command.size() > short_command_bytes ? distinct_part(arguments_[index], runs, uses) : "";
    row.label += shown(part.empty() ? shell_command(arguments_[index]) : part, max_label_bytes);
  }
}

void ProcessList::pack(const RecordingSum& sum, PageData& page) {
  label_rows();
  std::vector<ProcessRow> listed;
  for (const TreeProfiler& tree : sum.trees()) {
    const size_t earlier = listed.size();
    for (const auto [index, depth] : in_tree_order(tree.figures().images))
      listed.emplace_back(std::move(rows_[earlier + index])).depth = depth;
  }
  const size_t all = listed.size();
  const auto has_no_view = [](const ProcessRow& row) { return !row.totals.view; };
  if (const auto without = std::ranges::count_if(listed, has_no_view); without != 0) {
    page.left_out.push_back(fmt::format(
        "The own views of the {} smallest of {} process images, which the tree's includes; export with --pid for one.",
        format_count(without), format_count(all)));
  }
  const auto size_of = [](const ProcessRow& row) {
    return std::max(row.totals.heap ? row.totals.heap->peak : 0, row.totals.peak_rss.value_or(0));
  };
  while ((page.packed_processes = packed(listed)).size() > processes_bytes) {
    std::vector<uint64_t> sizes;
    for (const ProcessRow& row : listed) {
      if (has_no_view(row)) sizes.push_back(size_of(row));
    }
    if (sizes.empty()) break;
    std::ranges::sort(sizes);
    std::erase_if(listed,
                  [&](const ProcessRow& row) { return has_no_view(row) && size_of(row) <= sizes[sizes.size() / 3]; });
  }
  if (listed.size() == all) return;
  page.left_out.push_back(fmt::format("The {} smallest images, from the list; tinyprof-analyze processes has them all.",
                                      format_count(all - listed.size())));
}

}  // namespace tinyprof::analyzer::html
