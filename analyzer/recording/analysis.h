// Replays the ledgers of a recording for a report, and gathers the verdict on them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/recording/ending.h"
#include "analyzer/recording/events_read.h"
#include "analyzer/recording/memory_limit.h"
#include "analyzer/recording/moments.h"
#include "analyzer/recording/recording.h"
#include "analyzer/render/progress.h"
#include "analyzer/replay/replay.h"

namespace tinyprof::analyzer {

// A recording, and which part of it a report is about.
struct RecordingRequest {
  std::filesystem::path path;
  ReplayOptions replay;
  std::optional<int32_t> pid;
  std::vector<std::string> process_patterns;  // Of command lines; any one will do.
  bool is_repeated = false;          // The report has opened it before, and has said what there is to say of that.
  UnresolvedBounds unresolved = {};  // The Analysis moves them into the window.
  std::map<std::filesystem::path, Bounds> bounds_by_ledger = {};  // In place of the window's own.
};

// A report on a tree:
//   for (const RecordedImage& image : analysis.images()) {
//     CostAccumulator accumulator;
//     const ReplayResult ledger = analysis.replay(image, {&accumulator});
//     ... accumulator.take() ...
//   }
//   analysis.write_caveats(out);
class Analysis {
 public:
  // Throws Error.
  explicit Analysis(RecordingRequest request);

  [[nodiscard]] const Recording& recording() const { return recording_; }
  [[nodiscard]] const std::vector<RecordedImage>& images() const { return recording_.images; }
  [[nodiscard]] const Window& window() const { return request_.replay.window; }
  // With its moments resolved, for another analysis of the same part.
  [[nodiscard]] const RecordingRequest& request() const { return request_; }
  [[nodiscard]] MomentResolver& moments() { return moments_; }
  // An image's bounds are the window's, unless a moment is one of its own events.
  [[nodiscard]] Bounds bounds_of(const RecordedImage& image) const;
  void set_bounds(const RecordedImage& image, const Bounds& bounds) {
    request_.bounds_by_ledger[image.ledger] = bounds;
  }
  // Each ledger is copied to `sink` as it is replayed.
  void copy_to(ledger::Sink& sink) {
    request_.replay.copy = &sink;
    request_.replay.reading = Reading::whole;
  }

  // For reports on every image, once for each. A window's scope or mark need be in only one of them; if it is in
  // none, the last call throws.
  ReplayResult replay(const RecordedImage& image, const std::vector<Consumer*>& consumers);
  // For reports on a single ledger.
  ReplayResult replay_alone(const RecordedImage& image, const std::vector<Consumer*>& consumers);
  // The same for the command's own last image, which v3's reports are about. Says on standard error if that ended
  // abruptly, and if another image is far larger.
  ReplayResult replay_command(const std::vector<Consumer*>& consumers);
  // Reads an image once more, and leaves the verdict as it is. A pipe cannot be.
  ReplayResult replay_again(const RecordedImage& image, const std::vector<Consumer*>& consumers);
  ReplayResult replay_again(const RecordedImage& image, const std::vector<Consumer*>& consumers, const Bounds& bounds);
  [[nodiscard]] bool can_replay_again() const;

  // The primary image, which reports of a tree show in full: the one with the most memory.
  const RecordedImage& primary();
  // False if the request picks only some of the run's images.
  [[nodiscard]] bool has_every_image() const;
  // Of the command, or of the one process that was asked for if that died of a signal.
  [[nodiscard]] const Ending& ending() const { return ending_; }

  // Of the run and of every ledger replayed so far.
  [[nodiscard]] const std::vector<Reason>& reasons() const { return reasons_; }
  [[nodiscard]] bool complete() const { return reasons_.empty(); }
  [[nodiscard]] bool figures_partial() const;
  [[nodiscard]] const EventsRead& events_read() const { return events_read_; }
  [[nodiscard]] uint64_t sample_bytes() const { return sample_bytes_; }
  // False if no image replayed so far was recorded with the agent: say so rather than show zeros.
  [[nodiscard]] bool heap_recorded() const { return heap_recorded_; }
  // Throws the Error HeapNotRecorded, which says what to do, unless heap_recorded().
  void require_heap() const;

  // One line of plain text for each distinct reason, "Name: cause; remedy". Escape it for where it goes.
  [[nodiscard]] std::vector<std::string> reason_lines() const;
  // What every report prints before its figures: write_ending and write_gaps.
  void write_caveats(Output& out) const;
  // That the command ended abruptly (the row `ending`). A report on two recordings gives each a `side`, such as
  // "before".
  void write_ending(Output& out, std::string_view side = {}) const;
  // Why it is incomplete (the row `integrity`), that it is sampled (the row `sampling`), and which events were
  // not read. Nothing for a complete and exact recording that was read whole.
  void write_gaps(Output& out, std::string_view side = {}) const;
  // The ending's notice and those lines, safe for a terminal.
  [[nodiscard]] std::vector<std::string> caveat_lines() const;
  // The same on standard error, for exports.
  void warn() const;

 private:
  ReplayResult replay_one(const RecordedImage& image, const std::vector<Consumer*>& consumers, WindowMatches* matches);
  [[nodiscard]] ReplayOptions options_for(const RecordedImage& image) const;
  void check_selection(const ReplayResult& ledger) const;
  void note_ending(const ReplayResult& ledger);
  void note_memory_limit();
  void update_from_ledgers();
  [[nodiscard]] std::vector<std::string> gap_lines() const;

  RecordingRequest request_;
  Recording recording_;
  Ending ending_;
  EventsRead events_read_{recording_};
  MemoryLimitCheck memory_limit_;
  bool figures_known_;  // Each image has its command line and its peaks.
  std::vector<Reason> reasons_;
  MomentResolver moments_{*this};
  WindowMatches matches_;
  Progress progress_;
  size_t replayed_ = 0;
  uint64_t sample_bytes_ = 0;
  bool heap_recorded_ = false;
};

}  // namespace tinyprof::analyzer
