#include "analyzer/resident/explanation.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "analyzer/attribution/ranking.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr uint64_t least_notable_difference = 8 << 20;

std::string_view words_for(std::string_view kind) {
  if (kind == name_of(AnonymousKind::bss)) return "zero-filled data (.bss)";
  if (kind == name_of(AnonymousKind::loader)) return "the loader's tables";
  return kind == name_of(AnonymousKind::stack) ? "the main thread's stack" : kind;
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
  const Allocator keeper = breakdown.keeper_of(&FreeHeap::retained).allocator;
  if (keeper == Allocator::glibc && breakdown.retained_by_caches > retained / 2)
    return "is free heap, most of it in pages with a chunk in a thread's cache, which malloc_trim leaves";
  if (keeper == Allocator::glibc)
    return "is free heap, most of it at the top of thread arenas, which malloc_trim leaves";
  return keeper == Allocator::other ? text : fmt::format("is free heap that {} keeps", name_of(keeper));
}

std::string reason_for(const Breakdown& breakdown, Part part) {
  if (part == Part::heap_free) return free_heap_reason(breakdown);
  return fmt::format("is {}{}", part == Part::mappings || part == Part::stacks ? "in " : "", info(part).label);
}

uint64_t code_bytes(const Breakdown& breakdown) {
  uint64_t bytes = 0;
  for (const Share::Mapped& file : breakdown[Part::files].mappings) {
    if (file.kind == name_of(MappingKind::executable) || file.kind == name_of(MappingKind::shared_library))
      bytes += file.bytes;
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

}  // namespace

std::string Cause::what() const { return site ? function_text(*site) : terminal_safe(words_for(kind)); }

std::string Cause::where() const {
  std::string place = site ? location_text(*site) : "";
  if (path.empty() || path == "[stack]" || path == "[heap]") return place;
  const bool shared_anonymous = path == "/dev/zero";
  std::string name = shared_anonymous ? "MAP_SHARED" : terminal_safe(without_folder(path));
  if (other_paths != 0) name += fmt::format(" and {} more", other_paths);
  return place.empty() || place == name ? name : fmt::format("{}  {}", place, name);
}

std::vector<Share::Mapped> by_path(std::span<const Share::Mapped> mappings) {
  std::map<std::pair<std::string_view, std::string_view>, uint64_t> sums;
  for (const Share::Mapped& mapped : mappings) sums[{mapped.kind, mapped.path}] += mapped.bytes;
  std::vector<Share::Mapped> paths;
  paths.reserve(sums.size());
  for (const auto& [key, bytes] : sums) paths.push_back({key.first, std::string(key.second), bytes});
  std::ranges::stable_sort(paths, std::greater<>(), &Share::Mapped::bytes);
  return paths;
}

Causes causes_of(const Share& share, const ReplayResult& ledger, SiteFinder& finder, size_t most) {
  Ranking ranking;
  ranking.add(ledger, finder, share.stacks);
  Causes causes;
  for (const Site& site : ranking.top(most)) causes.largest.push_back({site.value, site.place, {}, {}});

  struct Group {
    std::optional<Place> site;
    std::vector<Share::Mapped> mappings;
  };
  std::map<std::tuple<std::string_view, std::string, std::string, uint32_t>, Group> groups;  // By kind and line.
  for (const Share::Mapped& mapped : share.mappings) {
    const Place place = mapped.stack != 0 ? place_at(ledger, finder.site(mapped.stack)) : Place{};
    Group& group = groups[{mapped.kind, place.function, place.file, place.line}];
    if (mapped.stack != 0) group.site = place;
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

std::string when_text(const SnapshotInfo& snapshot) {
  const std::string time = format_duration(snapshot.time_ns);
  if (snapshot.cause == ledger::SnapshotCause::mark)
    return fmt::format("at the mark \"{}\" ({})", terminal_safe(snapshot.mark), time);
  return snapshot.is_end() ? fmt::format("at {} ({})", name_of(snapshot.cause), time) : "at " + time;
}

std::string nearness_text(const Breakdown& breakdown, const At& at) {
  const SnapshotInfo& snapshot = breakdown.snapshot;
  const uint64_t peak = breakdown.peak_rss;
  const double share = static_cast<double>(breakdown.program_rss()) / static_cast<double>(std::max<uint64_t>(1, peak));
  // The kernel's counters lag a little behind its page tables. A window may hold no sample.
  std::string text =
      peak == 0 ? "outside the window"
                : fmt::format("{:.0f}% of this process's peak, {}", 100 * std::min(share, 1.0), format_bytes(peak));
  if (peak != 0 && breakdown[Part::profiler].bytes != 0) text += " without the profiler's own";
  if (at.which == At::Which::time) text += fmt::format("; the nearest to {}", format_duration(at.time_ns));
  if (at.which == At::Which::exit && !snapshot.is_end())
    text += "; the last that was taken, as there is none at the exit";
  if (!snapshot.waited) text += "; taken while the process ran";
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
    const std::string_view state = breakdown.snapshot.sample.swap > breakdown.untouched_heap.bytes / 2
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

bool is_mostly_glibcs(const Breakdown& breakdown) {
  const auto largest = std::ranges::find_if(
      breakdown.heaps, [](const AllocatorHeap& heap) { return heap.allocator != Allocator::pymalloc; });
  return largest != breakdown.heaps.end() && largest->allocator == Allocator::glibc;
}

std::string part_detail(const Breakdown& breakdown, Part part) {
  const bool of_heap = part == Part::heap_live || part == Part::heap_overhead || part == Part::heap_free;
  if (of_heap && breakdown.estimated) return " (estimated)";
  if (part != Part::heap_free || !breakdown.free) return {};
  const auto [pinned, returnable, retained] = *breakdown.free;
  if (!is_mostly_glibcs(breakdown))
    return fmt::format(": {} pinned, {} in whole pages", format_bytes(pinned), format_bytes(returnable + retained));
  return fmt::format(": {} pinned, {} returnable, {} retained", format_bytes(pinned), format_bytes(returnable),
                     format_bytes(retained));
}

std::string at_argument(const SnapshotInfo& snapshot) {
  if (!snapshot.found_by_name) {
    const uint64_t time_ns = snapshot.unique_time_ns;
    if (time_ns % 1000 != 0) return fmt::format("{}ns", time_ns);
    return fmt::format("{}.{:03}ms", time_ns / 1'000'000, time_ns / 1000 % 1000);
  }
  return snapshot.is_end() ? "exit" : mark_argument(snapshot.mark);
}

std::string mark_argument(const std::string& name) {
  const At plain = At::parse(name);
  const bool is_plain = plain.which == At::Which::mark && plain.name == name && !name.starts_with('-');
  return shell_quote(is_plain ? name : "mark:" + name);
}

std::optional<Error> unknown_mark(const At& at, const ReplayResult& ledger) {
  constexpr size_t most_listed = 8;
  std::set<std::string_view> marks;
  for (const Mark& mark : ledger.marks) marks.insert(mark.name);
  if (at.which == At::Which::mark && !marks.contains(at.name)) {
    std::string cause = fmt::format(
        "--at \"{}\" is not peak, exit, a time with a unit such as 1.5s, or a mark of this process", at.name);
    while (marks.size() > most_listed) marks.erase(std::prev(marks.end()));
    if (!marks.empty()) cause += fmt::format(", such as: {}", fmt::join(marks, ", "));
    return Error("UnknownMark", cause, ledger.path);
  }
  return std::nullopt;
}

Error no_snapshot(const At& at, const ReplayResult& ledger) {
  if (std::optional<Error> error = unknown_mark(at, ledger)) return *error;
  return {"NoMemorySamples",
          ledger.process ? "this process has no sample of resident memory there: it ended before one was taken, or the "
                           "window holds none"
                         : "this ledger has no samples of resident memory; record with tinyprof-run",
          ledger.path};
}

}  // namespace tinyprof::analyzer
