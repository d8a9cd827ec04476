// A Perfetto trace of every image, written while each is replayed.
#include "analyzer/exports/perfetto/export.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyzer/exports/images.h"
#include "analyzer/exports/perfetto/activity.h"
#include "analyzer/exports/perfetto/heap_by_thread_name.h"
#include "analyzer/exports/perfetto/heap_dumps.h"
#include "analyzer/exports/perfetto/preamble.h"
#include "analyzer/figures/tree_profiler.h"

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

  void add_image(TreeProfiler& tree, const RecordedImage& image) {
    Activity activity(tracks_, options_);
    HeapHistory heap;
    HeapByThreadName by_name;
    const auto added = tree.add(image, {&activity, &heap, &by_name});
    const ReplayResult& ledger = added->ledger;
    heap.agree_with(added->profile);

    Receipt::Process process = describe_image(image, ledger);
    if (process.pid == 0) process.pid = stand_in_pid;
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

  void write_provenance(const Analysis& analysis, const TreeFigures& figures) {
    const std::optional<Receipt>& receipt = analysis.recording().receipt;
    write_attribute(sequence_, "file_events", receipt ? receipt->files : options_.files);
    write_attribute(sequence_, "compiler_traces", receipt ? receipt->compiler_traces : options_.compiler_traces);
    write_attribute(sequence_, "untraced_compilers", untraced_compilers_);
    write_attribute(sequence_, "heap", analysis.heap_recorded());
    write_attribute(sequence_, "sample_bytes", static_cast<int64_t>(analysis.sample_bytes()));
    write_attribute(sequence_, "clock", timed_ ? "nanoseconds" : "events");
    write_attribute(sequence_, "integrity", analysis.complete() ? "complete" : "incomplete");
    if (const uint64_t from_ns = analysis.events_read().from_ns())
      write_attribute(sequence_, "events_from_ns", static_cast<int64_t>(from_ns));
    if (receipt) write_attribute(sequence_, "command", receipt->command);
    if (analysis.ending().is_abrupt()) write_attribute(sequence_, "ending", analysis.ending().describe());
    if (figures.rss) write_attribute(sequence_, "peak_rss_bytes", signed_bytes(figures.rss->bytes));
    if (analysis.heap_recorded()) {
      write_attribute(sequence_, "peak_bytes", signed_bytes(figures.totals[Cost::peak]));
      write_attribute(sequence_, "leaked_bytes", signed_bytes(figures.totals[Cost::leaked]));
    }
    if (!analysis.complete()) {
      write_attribute(sequence_, "reasons", fmt::to_string(fmt::join(analysis.reason_lines(), "\n")));
    }
  }

 private:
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
  uint32_t last_sequence_id_ = 1;
  int64_t untraced_compilers_ = 0;
  bool timed_ = true;
};

}  // namespace
}  // namespace perfetto

void export_perfetto(const Query& query, Compression compression, const std::filesystem::path& file) {
  TreeProfiler tree(query, {.costs = {Cost::leaked}});
  const Analysis& analysis = tree.analysis();
  CompressedOutput out(file, compression);
  perfetto::Sequence sequence(out, 1);
  perfetto::write_preamble(sequence);
  perfetto::TraceWriter writer(out, sequence);
  for (const RecordedImage& image : analysis.images()) writer.add_image(tree, image);
  writer.write_provenance(analysis, tree.finish());
  out.finish();
  // A trace of a build is of use without the heap, and its attributes say which layers it has.
  const auto is_news = [](const Reason& reason) { return reason.name != "HeapNotRecorded"; };
  if (analysis.heap_recorded() || analysis.ending().is_abrupt() || std::ranges::any_of(analysis.reasons(), is_news))
    analysis.warn();
}

}  // namespace tinyprof::analyzer
