#include "analyzer/resident/explanation.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr uint64_t least_notable_difference = 8 << 20;

std::string_view words_for(std::string_view kind) {
  if (kind == "bss") return "zero-filled data (.bss)";
  if (kind == "loader") return "the loader's tables";
  return kind == "stack" ? "the main thread's stack" : kind;
}

std::string free_heap_reason(const Breakdown& breakdown) {
  std::string text = "is free heap that the allocator keeps";
  if (!breakdown.free) return text;
  const auto [pinned, returnable, retained] = *breakdown.free;
  if (pinned >= std::max(returnable, retained))
    return "is free heap, most of it pinned by live blocks in the same pages";
  if (returnable >= retained)
    return fmt::format("is free heap, of which malloc_trim would return {}", format_bytes(returnable));
  return breakdown.glibc ? "is free heap, most of it at the top of thread arenas, which malloc_trim leaves" : text;
}

std::string reason_for(const Breakdown& breakdown, Part part) {
  if (part == Part::heap_free) return free_heap_reason(breakdown);
  return fmt::format("is {}{}", part == Part::mappings || part == Part::stacks ? "in " : "", info(part).label);
}

}  // namespace

std::string Cause::what() const { return site ? function_text(site->place) : terminal_safe(words_for(kind)); }

std::string Cause::where() const {
  if (site) return location_text(site->place);
  if (path.empty() || path == "[stack]" || path == "[heap]") return {};
  const bool shared_anonymous = path == "/dev/zero";
  const std::string name = shared_anonymous ? "MAP_SHARED" : terminal_safe(path.substr(path.rfind('/') + 1));
  return other_paths == 0 ? name : fmt::format("{} and {} more", name, other_paths);
}

std::vector<Share::Mapped> by_path(const Share& share) {
  std::map<std::pair<std::string_view, std::string_view>, uint64_t> sums;
  for (const Share::Mapped& mapped : share.mappings) sums[{mapped.kind, mapped.path}] += mapped.bytes;
  std::vector<Share::Mapped> paths;
  paths.reserve(sums.size());
  for (const auto& [key, bytes] : sums) paths.push_back({std::string(key.first), std::string(key.second), bytes});
  std::ranges::stable_sort(paths, std::greater<>(), &Share::Mapped::bytes);
  return paths;
}

Causes causes_of(const Share& share, const Ledger& ledger, SiteFinder& finder, size_t most) {
  Ranking ranking;
  ranking.add(ledger, finder, share.stacks);
  Causes causes;
  for (const Site& site : ranking.top(most)) causes.largest.push_back({site.value, site, {}, {}});

  std::map<std::string, Cause> kinds;
  for (const Share::Mapped& mapped : by_path(share)) {
    const auto [entry, added] = kinds.try_emplace(mapped.kind, Cause{0, std::nullopt, mapped.kind, mapped.path});
    entry->second.bytes += mapped.bytes;
    entry->second.other_paths += added ? 0 : 1;
  }
  for (const auto& [kind, cause] : kinds) causes.largest.push_back(cause);
  std::ranges::stable_sort(causes.largest, std::greater<>(), &Cause::bytes);
  causes.largest.resize(std::min(most, causes.largest.size()));
  causes.count = ranking.size() + kinds.size();
  return causes;
}

std::string when_text(const Occasion& occasion) {
  const std::string time = format_duration(occasion.time_ns);
  if (occasion.cause == "mark") return fmt::format("at the mark \"{}\" ({})", terminal_safe(occasion.mark), time);
  if (occasion.is_end()) {
    return fmt::format("at {} ({})", occasion.cause, time);
  }
  return "at " + time;
}

std::string nearness_text(const Breakdown& breakdown, const At& at) {
  const Occasion& occasion = breakdown.occasion;
  const double share =
      static_cast<double>(breakdown.rss) / static_cast<double>(std::max<uint64_t>(1, breakdown.high_water));
  std::string text =
      fmt::format("{:.0f}% of the kernel's high-water mark, {}", 100 * share, format_bytes(breakdown.high_water));
  if (at.which == At::Which::time) text += fmt::format("; the nearest to {}", format_duration(at.time_ns));
  if (at.which == At::Which::exit && !occasion.is_end())
    text += "; the last that was taken, as there is none at the exit";
  if (!occasion.waited) text += "; taken while the process ran";
  return text;
}

std::optional<std::string> main_reason(const Breakdown& breakdown) {
  const uint64_t heap = breakdown.heap();
  if (!breakdown.heap_known) return std::nullopt;
  const uint64_t rss = breakdown.rss - breakdown[Part::profiler].bytes;
  const uint64_t larger = std::max(rss, heap);
  if (larger - std::min(rss, heap) < std::max(least_notable_difference, larger / 4)) return std::nullopt;

  // A program with an allocator of its own has a heap, but not in the recording.
  const std::string beside = heap == 0 ? ", with no recorded heap" : " and the heap " + format_bytes(heap);
  const std::string opening = fmt::format("RSS is {}{}", format_bytes(breakdown.rss), beside);
  if (heap > rss) {
    const std::string_view state = breakdown.occasion.sample.swap > breakdown.untouched_heap.bytes / 2
                                       ? "is swapped out or untouched"
                                       : "is allocated but untouched, so not resident";
    return fmt::format("{}: {} {}", opening, format_bytes(breakdown.untouched_heap.bytes), state);
  }
  const PartInfo& main = *std::ranges::max_element(all_parts, {}, [&](const PartInfo& each) {
    return each.part == Part::heap_live || each.part == Part::profiler ? 0 : breakdown[each.part].bytes;
  });
  return fmt::format("{}: {} {}", opening, format_bytes(breakdown[main.part].bytes), reason_for(breakdown, main.part));
}

std::string at_argument(const Occasion& occasion) {
  if (occasion.is_end()) return "exit";
  if (occasion.cause != "mark") return fmt::format("{:.3f}ms", static_cast<double>(occasion.time_ns) / 1e6);
  const At plain = At::parse(occasion.mark);
  const bool is_plain =
      plain.which == At::Which::mark && plain.name == occasion.mark && !occasion.mark.starts_with('-');
  return shell_quote(is_plain ? occasion.mark : "mark:" + occasion.mark);
}

}  // namespace tinyprof::analyzer
