// Replays the ledgers of a recording for a report, and gathers the verdict on them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/cli/ending.h"
#include "analyzer/cli/recording.h"
#include "analyzer/output/progress.h"
#include "analyzer/output/rows.h"
#include "analyzer/replay/replay.h"

namespace tinyprof::analyzer {

// A report on a tree:
//   for (const Image& image : analysis.images()) {
//     Profiler profiler;
//     const Ledger ledger = analysis.replay(image, {&profiler});
//     ... profiler.take() ...
//   }
//   analysis.write_caveats(out, format);
class Analysis {
 public:
  // Which images a report is about.
  struct Selection {
    std::optional<int32_t> pid;         // open_recording has applied it, unless the recording is a lone ledger.
    std::vector<std::string> patterns;  // Of command lines; any one will do.
  };

  Analysis(Recording recording, ReplayOptions options, Selection selection = {});

  [[nodiscard]] const Recording& recording() const { return recording_; }
  [[nodiscard]] const std::vector<Image>& images() const { return recording_.images; }
  [[nodiscard]] ReplayOptions& options() { return options_; }

  // For reports on every image, once for each. A window's scope or mark need be in only one of them; if it is in
  // none, the last call throws.
  Ledger replay(const Image& image, const std::vector<Consumer*>& consumers);
  // For reports on a single ledger.
  Ledger replay_alone(const Image& image, const std::vector<Consumer*>& consumers);
  // The same for the command's own last image, which v3's reports are about. Says on standard error if that ended
  // abruptly, and if another image is far larger.
  Ledger replay_command(const std::vector<Consumer*>& consumers);
  // Reads an image once more, and leaves the verdict as it is. A pipe cannot be.
  Ledger replay_again(const Image& image, const std::vector<Consumer*>& consumers);
  [[nodiscard]] bool can_replay_again() const;

  // The primary image, which reports of a tree show in full: the one with the most memory.
  const Image& lead();
  // Of the command, or of the one process that was asked for if that died of a signal.
  // No flag has picked some of them.
  [[nodiscard]] bool has_every_image() const;
  [[nodiscard]] const Ending& ending() const { return ending_; }

  // Of the run and of every ledger replayed so far.
  [[nodiscard]] const std::vector<Reason>& reasons() const { return reasons_; }
  [[nodiscard]] bool complete() const { return reasons_.empty(); }
  [[nodiscard]] bool figures_partial() const;
  [[nodiscard]] uint64_t sample_bytes() const { return sample_bytes_; }
  // False if no image replayed so far was recorded with the agent: say so rather than show zeros.
  [[nodiscard]] bool heap_recorded() const { return heap_recorded_; }
  // Throws the Error HeapNotRecorded, which says what to do, unless heap_recorded().
  void require_heap() const;

  // One line of plain text for each distinct reason, "Name: cause; remedy". Escape it for where it goes.
  [[nodiscard]] std::vector<std::string> reason_lines() const;
  // What every report prints before its figures: that the command ended abruptly (the row `ending`), and then
  // write_gaps.
  void write_caveats(Output& out, Format format) const;
  // Why it is incomplete (the row `integrity`), and that it is sampled (the row `sampling`). Nothing for a complete and
  // exact recording.
  void write_gaps(Output& out, Format format) const;
  // Both on standard error, for exports.
  void warn() const;

 private:
  Ledger replay_one(const Image& image, const std::vector<Consumer*>& consumers, WindowMatches* matches);
  [[nodiscard]] ReplayOptions options_for(const Image& image) const;
  void check_selection(const Ledger& ledger) const;
  void note_ending(const Ledger& ledger);
  void update_from_ledgers();
  [[nodiscard]] std::vector<std::string> gap_lines() const;

  Recording recording_;
  ReplayOptions options_;
  Selection selection_;
  Ending ending_;
  bool figures_known_;  // Each image has its command line and its peaks.
  std::vector<Reason> reasons_;
  WindowMatches matches_;
  Progress progress_;
  size_t replayed_ = 0;
  uint64_t sample_bytes_ = 0;
  bool heap_recorded_ = false;
};

}  // namespace tinyprof::analyzer
