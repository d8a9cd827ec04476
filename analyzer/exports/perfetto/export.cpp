// A Perfetto trace of every image, written while each is replayed.
#include "analyzer/exports/perfetto/export.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyzer/exports/images.h"
#include "analyzer/exports/perfetto/activity.h"
#include "analyzer/exports/perfetto/heap_by_thread_name.h"
#include "analyzer/exports/perfetto/heap_dumps.h"
#include "analyzer/exports/perfetto/preamble.h"
#include "analyzer/figures/recording_sum.h"

namespace tinyprof::analyzer {
namespace perfetto {
namespace {

// Each image's parents. Its build parent is the nearest ancestor that had called exec, which skips helpers that only
// fork.
class Ancestry {
 public:
  struct Parents {
    int32_t pid = 0;
    int32_t build_pid = 0;
  };

  // Parents come before their children.
  Parents add(const Receipt::Process& process) {
    Parents parents;
    if (const auto found = images_.find(process.parent_image); found != images_.end()) {
      const Entry& parent = found->second;
      const bool became_this = parent.pid == process.pid;
      parents =
          became_this ? parent.parents : Parents{parent.pid, parent.execed ? parent.pid : parent.parents.build_pid};
    } else if (process.parent_image != 0) {
      parents = {process.parent_pid, process.parent_pid};
    }
    if (process.image != 0) images_[process.image] = {process.pid, process.origin != Origin::fork, parents};
    return parents;
  }

 private:
  struct Entry {
    int32_t pid = 0;
    bool execed = false;
    Parents parents;
  };
  absl::flat_hash_map<uint32_t, Entry> images_;
};

int64_t signed_bytes(uint64_t bytes) { return static_cast<int64_t>(std::min<uint64_t>(bytes, INT64_MAX)); }

class TraceWriter {
 public:
  TraceWriter(CompressedOutput& out, Sequence& sequence) : out_(out), sequence_(sequence), tracks_(sequence) {}

  // A trace has one set of ids, so those of each further recording are shifted, by a round number above any pid.
  void add_recording(TreeProfiler& tree, size_t index) {
    constexpr size_t step = 10'000'000;
    if (index >= INT32_MAX / step)
      throw Error("InvalidArgument", fmt::format("a trace has room for the pids of {} recordings", INT32_MAX / step));
    id_offset_ = static_cast<int32_t>(index * step);
    ancestry_ = {};
    for (const RecordedImage& image : tree.analysis().images()) add_image(tree, image);
    tree.finish();
  }

  void write_provenance(const RecordingSum& sum) {
    const std::optional<Receipt>& receipt = sum.trees().front().analysis().recording().receipt;
    write_attribute(sequence_, "file_events", receipt ? receipt->files : options_.files);
    write_attribute(sequence_, "compiler_traces", receipt ? receipt->compiler_traces : options_.compiler_traces);
    write_attribute(sequence_, "untraced_compilers", untraced_compilers_);
    write_attribute(sequence_, "heap", sum.heap_recorded());
    write_attribute(sequence_, "sample_bytes", static_cast<int64_t>(sum.sample_bytes()));
    write_attribute(sequence_, "clock", timed_ ? "nanoseconds" : "events");
    write_attribute(sequence_, "integrity", sum.complete() ? "complete" : "incomplete");
    uint64_t from_ns = 0;
    for (const TreeProfiler& tree : sum.trees()) from_ns = std::max(from_ns, tree.analysis().events_read().from_ns());
    if (from_ns != 0) write_attribute(sequence_, "events_from_ns", static_cast<int64_t>(from_ns));
    using Lines = std::vector<std::string>;
    const auto write_lines = [&](const char* key, Lines (*lines_of)(const Analysis&)) {
      const Lines lines = sum.merged_lines([&](const TreeProfiler& tree) { return lines_of(tree.analysis()); });
      if (!lines.empty()) write_attribute(sequence_, key, fmt::to_string(fmt::join(lines, "\n")));
    };
    write_lines("command", [](const Analysis& analysis) {
      const std::optional<Receipt>& own = analysis.recording().receipt;
      return own ? Lines{own->command} : Lines{};
    });
    write_lines("ending", [](const Analysis& analysis) {
      return analysis.ending().is_abrupt() ? Lines{analysis.ending().describe()} : Lines{};
    });
    if (const auto rss = sum.peak_rss()) write_attribute(sequence_, "peak_rss_bytes", signed_bytes(*rss));
    if (sum.heap_recorded()) {
      write_attribute(sequence_, "peak_bytes", signed_bytes(sum.totals()[Cost::peak]));
      write_attribute(sequence_, "leaked_bytes", signed_bytes(sum.totals()[Cost::leaked]));
    }
    write_lines("reasons", [](const Analysis& analysis) { return analysis.reason_lines(); });
  }

 private:
  void add_image(TreeProfiler& tree, const RecordedImage& image) {
    Activity activity(tracks_, options_, id_offset_);
    HeapHistory heap;
    HeapByThreadName by_name;
    const auto added = tree.add(image, {&activity, &heap, &by_name});
    const ReplayResult& ledger = added->ledger;
    heap.agree_with(added->profile);

    Receipt::Process process = describe_image(image, ledger);
    if (process.pid == 0) process.pid = stand_in_pid;
    process.pid = shifted(process.pid, id_offset_);
    if (process.parent_pid != 0) process.parent_pid = shifted(process.parent_pid, id_offset_);
    if (!ledger.process && ledger.events > 0) {
      process.end_ns = activity.last_time_ns();
      timed_ = false;
    }
    write_slice(process, activity.untraced());
    write_counter(process, "RSS", points_of(added->rss));
    if (!heap.accounts().empty()) {
      std::vector<TimelinePoint> points =
          points_of(ledger.process ? added->profile.heap_by_time : added->profile.heap_by_seq);
      points.push_back({std::max(process.end_ns, points.back().first), heap.live_bytes()});
      write_counter(process, "Heap", points);
      for (const auto& curve : by_name.curves(ledger, process.end_ns))
        write_counter(process, "Heap · " + curve.name, curve.points);
      Sequence own(out_, ++last_sequence_id_);
      write_heap_dumps(own, process, ledger, heap);
    }
    tracks_.name_process(process);
  }

  void write_slice(const Receipt::Process& process, const std::string& untraced) {
    const Ancestry::Parents parents = ancestry_.add(process);
    const auto arguments = [&](Message<Argument>& message) {
      add_text(message, Argument::cmd, fmt::to_string(fmt::join(process.argv, " ")));
      add_text(message, Argument::cwd, process.cwd);
      message.add_int32(Argument::pid, process.pid);
      message.add_int32(Argument::ppid, parents.pid);
      message.add_int32(Argument::build_ppid, parents.build_pid);
      message.add_bool(Argument::execed, process.origin != Origin::fork);
      if (process.exit_code && process.ended != ledger::EndKind::exec)
        message.add_uint32(Argument::exit_code, *process.exit_code);
    };
    untraced_compilers_ += untraced.empty() ? 0 : 1;
    const TrackId track = tracks_.images(process.pid);
    uint64_t& end_ns = track_ends_[track];  // The images of one pid follow each other, and never nest.
    const uint64_t start_ns = std::max(process.start_ns, end_ns);
    end_ns = std::max(process.end_ns, start_ns + 1);
    tracks_.begin(track, {start_ns, "process", image_name(process), arguments, untraced});
    tracks_.end(track, end_ns);
  }

  void write_counter(const Receipt::Process& process, const std::string& name,
                     const std::vector<TimelinePoint>& points) {
    for (const auto& [position, bytes] : points) {
      tracks_.count(tracks_.bytes_counter(process.pid, name), position, bytes);
    }
  }

  CompressedOutput& out_;
  Sequence& sequence_;
  Tracks tracks_;
  Ancestry ancestry_;
  absl::flat_hash_map<TrackId, uint64_t> track_ends_;
  ledger::FileOptionsNote options_;
  int32_t id_offset_ = 0;
  uint32_t last_sequence_id_ = 1;
  int64_t untraced_compilers_ = 0;
  bool timed_ = true;
};

}  // namespace
}  // namespace perfetto

void export_perfetto(const Query& query, Compression compression, const std::filesystem::path& file) {
  RecordingSum sum(query, {.costs = {Cost::leaked}});
  CompressedOutput out(file, compression);
  perfetto::Sequence sequence(out, 1);
  perfetto::write_preamble(sequence);
  perfetto::TraceWriter writer(out, sequence);
  for (size_t index = 0; index < sum.trees().size(); ++index) writer.add_recording(sum.trees()[index], index);
  writer.write_provenance(sum);
  out.finish();
  // A trace of a build is of use without the heap, and its attributes say which layers it has.
  const auto is_news = [](const Reason& reason) { return reason.name != "HeapNotRecorded"; };
  const auto has_news = [&](const TreeProfiler& tree) {
    return tree.analysis().ending().is_abrupt() || std::ranges::any_of(tree.analysis().reasons(), is_news);
  };
  if (sum.heap_recorded() || std::ranges::any_of(sum.trees(), has_news)) sum.warn();
}

}  // namespace tinyprof::analyzer
