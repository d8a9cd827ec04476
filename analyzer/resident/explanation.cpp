#include "analyzer/resident/explanation.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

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
  if (!breakdown.rounding_known && breakdown.estimated) return "is free heap or the rounding of live blocks";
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

uint64_t code_bytes(const Breakdown& breakdown) {
  uint64_t bytes = 0;
  for (const Share::Mapped& file : breakdown[Part::files].mappings) {
    if (file.kind == "executable" || file.kind == "shared_library") bytes += file.bytes;
  }
  return bytes;
}

// Code is resident from the start, whatever the program goes on to do, so it is rarely the interesting reason. Any
// other part that exceeds this weight is preferred to it.
uint64_t weight_of_code(uint64_t code) { return std::max(least_notable_difference, code / 4); }

// The largest part beside the live heap.
Part main_part(const Breakdown& breakdown) {
  const uint64_t code = code_bytes(breakdown);
  const auto weight = [&](const PartInfo& each) -> uint64_t {
    const uint64_t bytes = breakdown[each.part].bytes;
    if (each.part == Part::heap_live || each.part == Part::profiler) return 0;
    if (each.part != Part::files) return bytes;
    return std::max(bytes - code, std::min(bytes, weight_of_code(code)));
  };
  return std::ranges::max_element(all_parts, {}, weight)->part;
}

std::optional<Site> site_of(const Share::Mapped& mapped, const Ledger& ledger, SiteFinder& finder) {
  if (mapped.stack == 0) return std::nullopt;
  const Charge charge{.stack = mapped.stack, .value = mapped.bytes};
  Ranking ranking;
  ranking.add(ledger, finder, {&charge, 1});
  std::vector<Site> sites = ranking.top(1);
  return sites.empty() ? std::nullopt : std::optional(std::move(sites.front()));
}

}  // namespace

std::string Cause::what() const { return site ? function_text(site->place) : terminal_safe(words_for(kind)); }

std::string Cause::where() const {
  std::string place = site ? location_text(site->place) : "";
  if (path.empty() || path == "[stack]" || path == "[heap]") return place;
  const bool shared_anonymous = path == "/dev/zero";
  std::string name = shared_anonymous ? "MAP_SHARED" : terminal_safe(path.substr(path.rfind('/') + 1));
  if (other_paths != 0) name += fmt::format(" and {} more", other_paths);
  return place.empty() || place == name ? name : fmt::format("{}  {}", place, name);
}

std::vector<Share::Mapped> by_path(std::span<const Share::Mapped> mappings) {
  std::map<std::pair<std::string_view, std::string_view>, uint64_t> sums;
  for (const Share::Mapped& mapped : mappings) sums[{mapped.kind, mapped.path}] += mapped.bytes;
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

  struct Group {
    std::optional<Site> site;
    std::vector<Share::Mapped> mappings;
  };
  std::map<std::tuple<std::string, std::string, std::string, uint32_t>, Group> groups;  // By kind and line.
  for (const Share::Mapped& mapped : share.mappings) {
    std::optional<Site> site = site_of(mapped, ledger, finder);
    const Place place = site ? site->place : Place{};
    Group& group = groups[{mapped.kind, place.function, place.file, place.line}];
    group.site = std::move(site);
    group.mappings.push_back(mapped);
  }
  for (const auto& [key, group] : groups) {
    const std::vector<Share::Mapped> paths = by_path(group.mappings);
    Cause cause{0, group.site, paths.front().kind, paths.front().path, paths.size() - 1};
    for (const Share::Mapped& path : paths) cause.bytes += path.bytes;
    causes.largest.push_back(std::move(cause));
  }
  std::ranges::stable_sort(causes.largest, std::greater<>(), &Cause::bytes);
  causes.largest.resize(std::min(most, causes.largest.size()));
  causes.count = ranking.size() + groups.size();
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
  const uint64_t peak = breakdown.peak_rss;
  const double share = static_cast<double>(breakdown.program_rss()) / static_cast<double>(std::max<uint64_t>(1, peak));
  // The kernel's counters lag a little behind its page tables. A window may hold no sample.
  std::string text =
      peak == 0 ? "outside the window"
                : fmt::format("{:.0f}% of this process's peak, {}", 100 * std::min(share, 1.0), format_bytes(peak));
  if (peak != 0 && breakdown[Part::profiler].bytes != 0) text += " without the profiler's own";
  if (at.which == At::Which::time) text += fmt::format("; the nearest to {}", format_duration(at.time_ns));
  if (at.which == At::Which::exit && !occasion.is_end())
    text += "; the last that was taken, as there is none at the exit";
  if (!occasion.waited) text += "; taken while the process ran";
  return text;
}

std::optional<std::string> main_reason(const Breakdown& breakdown) {
  const uint64_t heap = breakdown.heap();
  if (!breakdown.heap_known) return std::nullopt;
  const uint64_t rss = breakdown.program_rss();
  const uint64_t larger = std::max(rss, heap);
  if (larger - std::min(rss, heap) < std::max(least_notable_difference, larger / 4)) return std::nullopt;

  // A program with an allocator of its own has a heap, but not in the recording.
  const std::string beside = heap == 0 ? ", with no recorded heap" : " and the heap " + format_bytes(heap);
  const std::string opening = fmt::format("RSS is {}{}", format_bytes(rss), beside);
  if (heap > rss) {
    const std::string_view state = breakdown.occasion.sample.swap > breakdown.untouched_heap.bytes / 2
                                       ? "is swapped out or untouched"
                                       : "is allocated but untouched, so not resident";
    return fmt::format("{}: {} {}", opening, format_bytes(breakdown.untouched_heap.bytes), state);
  }
  const Part main = main_part(breakdown);
  const uint64_t code = code_bytes(breakdown);
  if (is_mostly_code(breakdown) && heap > weight_of_code(code)) return std::nullopt;
  const std::string rest =
      main != Part::files && code > breakdown[main].bytes ? fmt::format(", and {} is code", format_bytes(code)) : "";
  return fmt::format("{}: {} {}{}", opening, format_bytes(breakdown[main].bytes), reason_for(breakdown, main), rest);
}

bool is_mostly_code(const Breakdown& breakdown) {
  return breakdown.heap() <= breakdown.program_rss() && main_part(breakdown) == Part::files &&
         code_bytes(breakdown) > breakdown[Part::files].bytes / 2;
}

std::string at_argument(const Occasion& occasion) {
  if (!occasion.found_by_name) {
    const uint64_t time_ns = occasion.unique_time_ns;
    if (time_ns % 1000 != 0) return fmt::format("{}ns", time_ns);
    return fmt::format("{}.{:03}ms", time_ns / 1'000'000, time_ns / 1000 % 1000);
  }
  if (occasion.is_end()) return "exit";
  const At plain = At::parse(occasion.mark);
  const bool is_plain =
      plain.which == At::Which::mark && plain.name == occasion.mark && !occasion.mark.starts_with('-');
  return shell_quote(is_plain ? occasion.mark : "mark:" + occasion.mark);
}

}  // namespace tinyprof::analyzer
