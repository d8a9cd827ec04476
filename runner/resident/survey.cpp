#include "runner/resident/survey.h"

#include <cerrno>
#include <cstring>

#include "runner/proc/process.h"
#include "runner/resident/landmarks.h"
#include "runner/resident/page_map.h"
#include "shared/channel/layout.h"

namespace tinyprof::runner {
namespace {

using ledger::Snapshot;
using ledger::Span;

constexpr uint64_t long_run_bytes = 8 << 20;
constexpr uint64_t counter_slack = 500;  // The kernel's count of RSS may be off by one part in this many.
constexpr uint64_t user_space_end = 1ULL << 56;

// The kernel lists a running process piece by piece, so a mapping may overlap the one before.
std::vector<proc::Mapping> read_mappings(pid_t reader, std::string_view file) {
  std::vector<proc::Mapping> mappings;
  for (proc::Mapping& mapping : proc::parse_smaps(proc::read(reader, file).value_or(""))) {
    if (!mappings.empty()) mapping.start = std::max(mapping.start, mappings.back().end);
    if (mapping.start < mapping.end && mapping.end <= user_space_end) mappings.push_back(std::move(mapping));
  }
  return mappings;
}

void note_refusal(Survey::Result& result, const char* file) {
  if (errno != ESRCH) result.refusals.push_back({file, strerror(errno)});
}

bool is_profilers(const proc::Mapping& mapping) {
  static const std::string rings = std::string("/memfd:") + channel::memory_name;
  return mapping.path == rings || mapping.path.ends_with("libtinyprof.so");
}

Snapshot::Region region_of(const proc::Mapping& mapping, std::string_view program) {
  // This is how the kernel names memory that is mapped shared and anonymous.
  const bool anonymous = mapping.path == "/dev/zero";
  return {.span = {mapping.start, mapping.end},
          .permissions = mapping.permissions,
          .kind = std::string(proc::name_of(proc::kind_of_mapping(anonymous ? "" : mapping.path, program))),
          .path = mapping.path,
          .resident = std::min(mapping.pages.rss << 10, mapping.end - mapping.start)};
}

void add_counters(Survey::Result& result, Snapshot& snapshot, std::span<const proc::Mapping> mappings) {
  Snapshot::Sharing& sharing = snapshot.sharing.emplace(Snapshot::Sharing{});
  uint64_t& pss = result.pss.emplace();
  for (const proc::Mapping& mapping : mappings) {
    const proc::Pages& pages = mapping.pages;
    pss += pages.pss << 10;
    if (mapping.inode == 0 && pages.anonymous != 0) {
      sharing.shared_anonymous += (pages.shared_clean + pages.shared_dirty) << 10;
    }
    sharing.lazy_free += pages.lazy_free << 10;
    sharing.huge += pages.anon_huge_pages << 10;
  }
}

}  // namespace

void Survey::note_initial(pid_t reader) {
  for (const proc::Mapping& mapping : read_mappings(reader, "maps")) {
    if (region_of(mapping, "").is_anonymous()) append(initial_, {mapping.start, mapping.end});
  }
}

std::optional<std::vector<Span>> Survey::scan(pid_t reader, const PageMap& page_map, Depth depth) {
  if (!can_scan_ || !page_map) return std::nullopt;
  if (depth != Depth::growth) long_runs_.clear();
  auto present = page_map.scan(long_runs_);
  if (present && !long_runs_.empty()) {
    const uint64_t rss = proc::read_status(reader).value_or(proc::Status{}).rss << 10;
    if (bytes_within(*present, {0, user_space_end}) > rss + rss / counter_slack) present = page_map.scan();
  }
  can_scan_ = present.has_value();
  long_runs_.clear();
  if (!present) return std::nullopt;
  for (const Span run : *present) {
    if (run.size() >= long_run_bytes) long_runs_.push_back(run);
  }
  return present;
}

Survey::Result Survey::take(pid_t reader, const proc::Status& status, Depth depth) {
  Result result;
  const PageMap page_map(reader);
  if (!page_map) note_refusal(result, "pagemap");
  const auto scanned = scan(reader, page_map, depth);
  // Pages of hugetlbfs are present but not in RSS, and only smaps tells which mappings have them.
  const bool counters = depth == Depth::counters || !scanned || status.hugetlb != 0;
  errno = ESRCH;  // An empty file means that the process has gone.
  const std::vector<proc::Mapping> mappings = read_mappings(reader, counters ? "smaps" : "maps");
  if (mappings.empty()) {
    note_refusal(result, "smaps");
    return result;
  }

  Snapshot snapshot;
  if (counters) add_counters(result, snapshot, mappings);
  const std::string program = proc::executable_of(reader);
  std::vector<Span> profiler = profiler_;
  for (const proc::Mapping& mapping : mappings) {
    Snapshot::Region& region = snapshot.regions.emplace_back(region_of(mapping, program));
    if (is_profilers(mapping)) profiler.push_back(region.span);
    if (counters && (region.resident == 0 || !region.is_anonymous())) continue;
    if (scanned) {
      region.resident = bytes_within(*scanned, region.span);
      if (region.is_anonymous()) each_within(*scanned, region.span, [&](Span run) { append(snapshot.present, run); });
    } else {
      page_map.locate(mapping, snapshot.present);
    }
  }
  snapshot.initial = initial_;
  snapshot.threads =
      status.threads == 1 ? std::vector<uint32_t>{static_cast<uint32_t>(reader)} : proc::threads_of(reader);

  const Landmarks landmarks(reader, mappings);
  if (!landmarks) note_refusal(result, "mem");
  snapshot.statics = landmarks.statics();
  snapshot.profiler = ledger::united(std::move(profiler));
  for (const Span data : snapshot.statics) {
    if (contains(snapshot.profiler, data.start - 1)) {
      snapshot.profiler.push_back(data);
      snapshot.profiler = ledger::united(std::move(snapshot.profiler));
    }
  }
  snapshot.arena_heaps = landmarks.arena_heaps(snapshot.present);
  if (find_stacks_ && status.threads > 1) snapshot.stacks = landmarks.stacks(snapshot.threads);
  // A process that began to exit meanwhile has shown only a part of its memory.
  if (proc::read_status(reader)) result.snapshot = std::move(snapshot);
  return result;
}

}  // namespace tinyprof::runner
