#include "analyzer/replay/replay.h"

#include <algorithm>

#include "analyzer/replay/pass.h"
#include "analyzer/replay/reading_plan.h"

namespace tinyprof::analyzer {
namespace {

using ledger::CheckpointPlace;
using ledger::SegmentReader;

// Reads the segments that the plan asks for.
class SegmentWalk {
 public:
  SegmentWalk(ReplayResult& ledger, SegmentReader& reader, Pass& pass, const ReplayOptions& options,
              const std::vector<Consumer*>& consumers)
      : ledger_(ledger), reader_(reader), pass_(pass), options_(options), plan_(options, consumers) {}

  // False if the ledger is cut short.
  bool read() {
    if (plan_.may_skip()) index_ = reader_.index();
    if (!index_.empty()) start_by_index();
    SegmentReader::Stop stop = SegmentReader::Stop::end;
    while ((stop = reader_.read_segment(pass_)) == SegmentReader::Stop::checkpoint) {
      if (reader_.is_at_oldest()) {
        start_at_oldest();
      } else if (options_.reading == Reading::audit) {
        pass_.audit(LoadedCheckpoint(reader_, reader_.checkpoint()));
      } else if (rejoin_ && pass_.is_past_window()) {
        try_to_rejoin();
      }
    }
    return stop == SegmentReader::Stop::end;
  }

 private:
  const LoadedCheckpoint& load(size_t entry) {
    if (!loaded_ || loaded_entry_ != entry) loaded_.emplace(reader_, index_[entry]);
    loaded_entry_ = entry;
    return *loaded_;
  }

  void start_by_index() {
    const ReadingPlan::Route route = plan_.route(index_, load(index_.size() - 1).state);
    rejoin_ = route.rejoin;
    if (!route.start) return;
    reader_.seek(index_.front());
    if (reader_.is_at_oldest()) note_dropped(index_.front());
    skip_to(load(*route.start), 0);
  }

  void start_at_oldest() {
    const LoadedCheckpoint oldest(reader_, reader_.checkpoint());
    plan_.require_kept(oldest.place, oldest.state, ledger_.path);
    note_dropped(oldest.place);
    pass_.resume(reader_, oldest, Pass::Entry::by_window);
  }

  void note_dropped(const CheckpointPlace& oldest) {
    ledger_.dropped_events = oldest.seq;
    ledger_.events_from_ns = oldest.time_ns + 1;
  }

  void try_to_rejoin() {
    const CheckpointPlace here = reader_.checkpoint();
    const auto is_here = [&](const CheckpointPlace& place) {
      return place.file == here.file && place.offset == here.offset;
    };
    const auto entry = static_cast<size_t>(std::ranges::find_if(index_, is_here) - index_.begin());
    if (!rejoin_ || entry >= *rejoin_) return;
    const LoadedCheckpoint& later = load(*rejoin_);
    const auto left_at = static_cast<uint32_t>(later.state.number - (*rejoin_ - entry));
    if (!plan_.needs_temporary() || !pass_.would_miss_temporary(later, left_at)) skip_to(later, left_at);
  }

  void skip_to(const LoadedCheckpoint& checkpoint, uint32_t left_at) {
    const uint64_t from_seq = std::max(ledger_.events, ledger_.dropped_events);
    if (checkpoint.place.seq > from_seq) {
      ledger_.skipped.push_back({checkpoint.place.seq - from_seq, ledger_.end_ns, checkpoint.place.time_ns});
    }
    reader_.seek(checkpoint.place);
    pass_.resume(reader_, checkpoint, Pass::Entry::by_window, left_at);
    loaded_.reset();
  }

  ReplayResult& ledger_;
  SegmentReader& reader_;
  Pass& pass_;
  const ReplayOptions& options_;
  ReadingPlan plan_;
  std::vector<CheckpointPlace> index_;
  std::optional<size_t> rejoin_;
  std::optional<LoadedCheckpoint> loaded_;
  size_t loaded_entry_ = 0;
};

void foresee_thread_names(ReplayResult& ledger, const ReplayOptions& options, const std::vector<Consumer*>& consumers) {
  const bool is_needed = !options.window.thread_patterns.empty();
  const auto wants = [](const Consumer* consumer) { return consumer->interests().thread_names; };
  if (!is_needed && std::ranges::none_of(consumers, wants)) return;
  std::error_code ignored;
  if (ledger.path != "-" && !is_other(ledger.path, ignored))
    return ledger.threads.foresee(ledger.path, options.held.get());
  if (is_needed)
    throw Error("InvalidArgument", "--thread reads the ledger twice, which a pipe does not allow; save it as a file");
}

Findings read_ledger(ReplayResult& ledger, const ReplayOptions& options, const std::vector<Consumer*>& consumers) {
  std::error_code ignored;
  if (options.may_be_unwritten && std::filesystem::file_size(ledger.path, ignored) == 0) {
    Findings nothing;
    nothing.file = nothing.last_place = ledger.path;
    return nothing;
  }
  foresee_thread_names(ledger, options, consumers);
  const auto reader = ledger::open_reader(ledger.path, options.held.get());
  if (options.workers) reader->use_workers(*options.workers);
  Pass pass(ledger, *reader, options, consumers);
  auto* const segments = dynamic_cast<SegmentReader*>(reader.get());
  return pass.finish(segments != nullptr ? SegmentWalk(ledger, *segments, pass, options, consumers).read()
                                         : reader->read(pass));
}

}  // namespace

ReplayResult replay(const std::filesystem::path& path, const ReplayOptions& options,
                    const std::vector<Consumer*>& consumers) {
  options.window.validate();
  ReplayResult ledger;
  ledger.path = path;
  ledger.is_whole_run = options.is_whole_run;
  ledger.pool = options.window.pool;
  for (Consumer* consumer : consumers) consumer->begin(ledger);
  judge(ledger, read_ledger(ledger, options, consumers), options);
  for (Consumer* consumer : consumers) consumer->end(ledger);
  return ledger;
}

}  // namespace tinyprof::analyzer
