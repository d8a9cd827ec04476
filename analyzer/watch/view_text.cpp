#include "analyzer/watch/view_text.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "analyzer/recording/image_summary.h"
#include "analyzer/render/cells.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t least_name_width = 16;

uint64_t rounded(double value) { return static_cast<uint64_t>(std::min(std::round(std::abs(value)), 0x1p63)); }

std::string change_text(double bytes) {
  return rounded(bytes) == 0 ? "" : (bytes < 0 ? "-" : "+") + format_bytes(rounded(bytes));
}

struct FigureColumn {
  std::string_view heading;
  size_t width;
  std::optional<WatchOrder> order;
  size_t least_screen_width;
  std::string (*cell)(const LiveFigures&);
};

constexpr auto figure_columns = std::to_array<FigureColumn>({
    {"live", 10, WatchOrder::live, 0, [](const LiveFigures& figures) { return format_bytes(figures.bytes); }},
    {"blocks", 12, {}, 110, [](const LiveFigures& figures) { return format_count(figures.blocks); }},
    {"growth", 12, WatchOrder::growth, 50, [](const LiveFigures& figures) { return change_text(figures.growth); }},
    {"growth/s", 12, {}, 95, [](const LiveFigures& figures) { return change_text(figures.bytes_per_second); }},
    {"calls/s", 11, WatchOrder::calls, 70,
     [](const LiveFigures& figures) {
       const double calls = figures.calls_per_second;
       return calls == 0 ? "" : calls < 1 ? "<1" : format_count(rounded(calls));
     }},
});

// Whole parts, on as many lines as they need.
void add_wrapped(std::vector<ScreenLine>& lines, const std::vector<std::string>& parts, size_t width) {
  constexpr std::string_view gap = "   ";
  lines.emplace_back();
  for (const std::string& part : parts) {
    if (!lines.back().text.empty() && lines.back().text.size() + gap.size() + part.size() > width) lines.emplace_back();
    lines.back().text.append(lines.back().text.empty() ? "" : gap).append(part);
  }
}

std::string subject_text(const LiveRecording& recording, std::span<FollowedImage* const> images, size_t width) {
  uint64_t time_ns = 0;
  for (const FollowedImage* image : images) time_ns = std::max(time_ns, image->process().end_ns);
  const std::string when =
      fmt::format("{} {}  ", recording.has_ended() ? "The run ended at" : "At", format_duration(time_ns));
  if (images.size() == 1) return when + process_text(*images.front(), excess(width, when.size()));
  return fmt::format("{}{} processes", when, format_count(images.size()));
}

void add_warnings(std::vector<ScreenLine>& lines, const LiveRecording& recording,
                  std::span<FollowedImage* const> images) {
  constexpr uint64_t long_silence_ns = 30'000'000'000;
  std::string problem = recording.problem();
  uint64_t silence_ns = UINT64_MAX;
  for (const FollowedImage* image : images) {
    if (problem.empty()) problem = image->problem();
    silence_ns = std::min(silence_ns, image->has_ended() ? 0 : recording.now_ns() - image->last_event_ns());
  }
  if (!problem.empty()) lines.push_back({"incomplete: " + terminal_safe(problem), ScreenLine::Look::bold});
  if (images.empty() || silence_ns < long_silence_ns) return;
  lines.push_back(
      {fmt::format("No event for {}: the program is idle, or tinyprof-run was killed", format_duration(silence_ns)),
       ScreenLine::Look::bold});
}

}  // namespace

std::vector<ScreenLine> summary_lines(LiveRecording& recording, size_t width) {
  const std::vector<FollowedImage*> images = recording.counted();
  LiveFigures total;
  std::optional<uint64_t> rss;
  uint64_t sample_bytes = 0;
  for (const FollowedImage* image : images) {
    total += total_of(*image);
    if (const auto own = image->counter().rss()) rss = rss.value_or(0) + *own;
    sample_bytes = std::max(sample_bytes, image->sample_bytes());
  }
  std::vector<std::string> parts{
      "heap " + format_bytes(total.bytes),
      fmt::format("RSS {}{}", rss ? format_bytes(*rss) : "unknown", images.size() > 1 ? " summed" : ""),
      count_of(rounded(total.calls_per_second), "call") + "/s"};
  if (const uint64_t watched_ns = recording.now_ns() - recording.growth_since_ns(); !recording.has_ended()) {
    const std::string growth = change_text(total.growth);
    parts.push_back(fmt::format("growth {} in {}", growth.empty() ? "0 B" : growth, format_duration(watched_ns)));
  }
  if (sample_bytes != 0) parts.push_back("estimates, sampled every " + format_bytes(sample_bytes));

  std::vector<ScreenLine> lines{{subject_text(recording, images, width), ScreenLine::Look::bold}};
  add_wrapped(lines, parts, width);
  add_warnings(lines, recording, images);
  return lines;
}

FigureColumns::FigureColumns(size_t width, WatchOrder order) : order_(order), room_(excess(width, 2)) {
  for (size_t index = 0; index < figure_columns.size(); ++index) {
    const FigureColumn& column = figure_columns[index];
    if (width < column.least_screen_width && column.order != order) continue;
    shown_.push_back(index);
    room_ = excess(room_, column.width);
  }
}

std::string FigureColumns::heading() const {
  std::string text;
  for (const size_t index : shown_) {
    const FigureColumn& column = figure_columns[index];
    const std::string name = column.order == order_ ? fmt::format("[{}]", column.heading) : std::string(column.heading);
    text += fmt::format("{:>{}}", name, column.width);
  }
  return text + "  ";
}

std::string FigureColumns::cells(const LiveFigures& figures) const {
  std::string text;
  for (const size_t index : shown_)
    text += fmt::format("{:>{}}", figure_columns[index].cell(figures), figure_columns[index].width);
  return text + "  ";
}

// The location gives way before the function does.
std::string place_text(const Place& place, size_t width) {
  constexpr size_t enough_for_function = 24;
  const std::string location = location_text(place);
  const size_t left = excess(width, location.size() + 2);
  if (location.empty() || left < std::max(least_name_width, std::min(enough_for_function, function_text(place).size())))
    return function_cell(place, std::max(width, least_name_width));
  return fmt::format("{}  {}", function_cell(place, left), location);
}

// If it is too long, the end of the chain stays.
std::string path_text(std::span<const Place> path, size_t width) {
  constexpr std::string_view opening = "Callers of ";
  constexpr std::string_view cut = "... <- ";
  std::string chain = place_text(path.back(), excess(width, opening.size() + cut.size()));
  for (auto inner = path.rbegin() + 1; inner != path.rend(); ++inner) {
    const std::string longer = fmt::format("{} <- {}", function_cell(*inner), chain);
    if (opening.size() + cut.size() + longer.size() > width) return fmt::format("{}{}{}", opening, cut, chain);
    chain = longer;
  }
  return fmt::format("{}{}", opening, chain);
}

std::string process_text(const FollowedImage& image, size_t width) {
  const Receipt::Process& process = image.process();
  const std::string who =
      fmt::format("pid {}{}  ", process.pid, image.has_ended() ? " (" + ending_text(process) + ")" : "");
  return who + command_text(process, std::max(least_name_width, excess(width, who.size())));
}

std::string keys_text(bool lists_processes, bool lists_callers, size_t width) {
  const std::string first = fmt::format("q quit  Enter {}  {}", lists_processes ? "choose" : "callers",
                                        lists_processes || lists_callers ? "Esc back" : "p process");
  const std::string full = first + "  sort: l live, g growth, c calls  z zero growth";
  return full.size() <= width ? full : first + "  l g c sort  z zero";
}

}  // namespace tinyprof::analyzer
