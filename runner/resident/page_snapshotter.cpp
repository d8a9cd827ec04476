#include "runner/resident/page_snapshotter.h"

#include <cerrno>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "runner/resident/anonymous_memory.h"
#include "runner/resident/profiler_memory.h"
#include "shared/arch/arch.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

using ledger::Snapshot;

constexpr uint64_t long_run_bytes = 8 << 20;
constexpr uint64_t counter_slack = 500;  // The kernel's count of RSS may be off by one part in this many.
constexpr uint64_t least_listed_file = 128 << 10;

// The kernel lists a running process piece by piece, so a mapping may overlap the one before.
std::vector<proc::Mapping> read_mappings(pid_t reader, std::string_view file) {
  std::vector<proc::Mapping> mappings;
  for (proc::Mapping& mapping : proc::parse_smaps(proc::read(reader, file).value_or(""))) {
    if (!mappings.empty()) mapping.start = std::max(mapping.start, mappings.back().end);
    if (mapping.start < mapping.end && mapping.end <= arch::widest_address_limit)
      mappings.push_back(std::move(mapping));
  }
  return mappings;
}

void note_refusal(PageSnapshotter::Result& result, const char* file) {
  if (errno != ESRCH) result.refusals.push_back({file, strerror(errno)});
}

Snapshot::Region region_of(const proc::Mapping& mapping, std::string_view program) {
  // This is how the kernel names memory that is mapped shared and anonymous.
  const bool anonymous = mapping.path == "/dev/zero";
  return {.span = {mapping.start, mapping.end},
          .permissions = mapping.permissions,
          .kind = proc::kind_of_mapping(anonymous ? "" : mapping.path, program),
          .path = mapping.path,
          .resident = std::min(mapping.pages.rss << 10, mapping.end - mapping.start)};
}

uint64_t shared_anonymous_bytes(const proc::Mapping& mapping) {
  const proc::Pages& pages = mapping.pages;
  // The pages of a file that are still its own are clean, and a copy that a write has made is dirty.
  const uint64_t shared = pages.shared_dirty + (mapping.inode == 0 ? pages.shared_clean : 0);
  return std::min(shared, pages.anonymous) << 10;
}

void add_counters(PageSnapshotter::Result& result, Snapshot& snapshot, std::span<const proc::Mapping> mappings) {
  Snapshot::Sharing& sharing = snapshot.sharing.emplace(Snapshot::Sharing{});
  uint64_t& pss = result.pss.emplace();
  for (const proc::Mapping& mapping : mappings) {
    const proc::Pages& pages = mapping.pages;
    pss += pages.pss << 10;
    sharing.shared_anonymous += shared_anonymous_bytes(mapping);
    sharing.lazy_free += pages.lazy_free << 10;
    sharing.huge += pages.anon_huge_pages << 10;
  }
}

// `mappings` and the snapshot's regions correspond. Without `present`, any part of a mapping may be the resident one.
std::vector<ledger::MappedFile> largest_files(std::span<const proc::Mapping> mappings, const Snapshot& snapshot,
                                              const std::optional<std::vector<Span>>& present) {
  std::map<uint64_t, ledger::MappedFile> by_id;
  std::set<uint64_t> with_code;
  for (size_t index = 0; index < mappings.size(); ++index) {
    const proc::Mapping& mapping = mappings[index];
    const Snapshot::Region& region = snapshot.regions[index];
    const bool is_shared = mapping.permissions.ends_with('s');
    const uint64_t resident = region.resident - region.written;
    if ((region.is_anonymous() && !is_shared) || resident == 0 || contains(snapshot.profiler, mapping.start)) continue;
    Span used = region.span;
    if (present && bytes_within(*present, region.span) >= resident) {
      used = {UINT64_MAX, 0};
      each_within(*present, region.span, [&](Span run) { used = {std::min(used.start, run.start), run.end}; });
    }
    const uint64_t start = mapping.offset + (used.start - mapping.start);
    if (start >= arch::widest_address_limit) continue;  // A device may use any number as an offset.
    const auto id = static_cast<uint32_t>(std::hash<std::string>()(mapping.path) ^ mapping.inode);
    ledger::MappedFile& file = by_id.try_emplace(id, ledger::MappedFile{id, start, start, 0}).first->second;
    file = {id, std::min(file.start, start), std::max(file.end, start + used.size()), file.resident + resident};
    if (!is_shared && mapping.permissions.find('x') != std::string::npos) with_code.insert(id);
  }
  std::vector<ledger::MappedFile> files;
  for (auto [id, file] : by_id) {
    file.resident = std::min(file.resident, file.end - file.start);  // It may be mapped twice.
    if (with_code.contains(id)) file = {id, 0, file.resident, file.resident};
    if (file.resident >= least_listed_file) files.push_back(file);
  }
  std::ranges::stable_sort(files, std::greater<>(), &ledger::MappedFile::resident);
  files.resize(std::min(files.size(), ledger::max_mapped_files));
  return files;
}

}  // namespace

std::optional<uint64_t> read_shared_anonymous(pid_t reader) {
  const auto mappings = proc::read_smaps(reader);
  if (!mappings) return std::nullopt;
  uint64_t bytes = 0;
  for (const proc::Mapping& mapping : *mappings) bytes += shared_anonymous_bytes(mapping);
  // A process that began to exit meanwhile has shown only a part of its memory.
  return proc::read_status(reader) ? std::optional(bytes) : std::nullopt;
}

void PageSnapshotter::note_initial(pid_t reader) {
  for (const proc::Mapping& mapping : read_mappings(reader, "maps")) {
    if (!region_of(mapping, "").is_anonymous()) continue;
    append(initial_, {mapping.start, mapping.end});
    if (mapping.permissions.ends_with('p')) append(initial_private_, {mapping.start, mapping.end});
  }
}

void PageSnapshotter::note_initial_pages(pid_t reader, const proc::Status& status, bool forked) {
  std::optional<std::vector<Span>> present = scan(reader, proc::PageMap(reader), Depth::pages);
  if (!present) {
    std::optional<Snapshot> snapshot = take(reader, status, Depth::counters).snapshot;
    if (!snapshot) return;
    present = std::move(snapshot->present);
  }
  // A fork starts with no page of a shared mapping resident, however much of it the parent has filled.
  for (const Span span : forked ? initial_private_ : initial_)
    each_outside(*present, span, [&](Span absent) { append(initially_absent_, absent); });
}

std::optional<std::vector<Span>> PageSnapshotter::scan(pid_t reader, const proc::PageMap& page_map, Depth depth) {
  if (!can_scan_ || !page_map) return std::nullopt;
  if (depth != Depth::growth) long_runs_.clear();
  auto present = page_map.scan(long_runs_);
  if (present && !long_runs_.empty()) {
    const uint64_t rss = proc::read_status(reader).value_or(proc::Status{}).rss << 10;
    if (bytes_within(*present, {0, arch::widest_address_limit}) > rss + rss / counter_slack) present = page_map.scan();
  }
  can_scan_ = present.has_value();
  long_runs_.clear();
  if (!present) return std::nullopt;
  for (const Span run : *present) {
    if (run.size() >= long_run_bytes) long_runs_.push_back(run);
  }
  return present;
}

PageSnapshotter::Result PageSnapshotter::take(pid_t reader, const proc::Status& status, Depth depth) {
  Result result;
  const proc::PageMap page_map(reader);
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
  for (const proc::Mapping& mapping : mappings) {
    Snapshot::Region& region = snapshot.regions.emplace_back(region_of(mapping, program));
    if (scanned && (!counters || (region.is_anonymous() && region.resident != 0))) {
      region.resident = bytes_within(*scanned, region.span);
    }
    if (region.resident == 0) continue;
    if (!region.is_anonymous()) {
      const bool is_private = mapping.permissions.ends_with('p') && mapping.inode != 0;
      const uint64_t written = counters     ? mapping.pages.anonymous << 10
                               : is_private ? page_map.written_bytes(region.span)
                                            : 0;
      region.written = std::min(written, region.resident);
    } else if (scanned) {
      each_within(*scanned, region.span, [&](Span run) { append(snapshot.present, run); });
    } else {
      page_map.locate(mapping, snapshot.present);
    }
    if (region.is_anonymous()) region.shared = std::min(shared_anonymous_bytes(mapping), region.resident);
  }
  snapshot.initial = initial_;
  for (const Span absent : initially_absent_) {
    each_within(snapshot.present, absent, [&](Span run) { append(snapshot.touched, run); });
  }
  const std::vector<pid_t> threads = status.threads == 1 ? std::vector{reader} : proc::threads_of(reader);
  snapshot.threads.assign(threads.begin(), threads.end());

  const AnonymousMemoryClassifier classifier(reader, mappings);
  if (!classifier) note_refusal(result, "mem");
  snapshot.statics = classifier.statics();
  snapshot.profiler = agent_spans(mappings, snapshot.statics, classifier, status.threads > 1);
  result.files = largest_files(mappings, snapshot, scanned);
  snapshot.arena_heaps = classifier.arena_heaps(snapshot.present);
  if (find_stacks_ && status.threads > 1 && !std::exchange(has_had_threads_, true))
    thread_lists_ = classifier.thread_lists();
  if (has_had_threads_) snapshot.stacks = classifier.stacks(thread_lists_, threads, page_map);
  // A process that began to exit meanwhile has shown only a part of its memory.
  if (proc::read_status(reader)) result.snapshot = std::move(snapshot);
  return result;
}

}  // namespace tinyprof::runner
