// Replays the ledgers of a recording for a report, and gathers the verdict on them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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
  // `pid` is needed only to check a lone ledger; open_recording has applied it to the rest.
  Analysis(Recording recording, ReplayOptions options, std::optional<int32_t> pid = {});

  [[nodiscard]] const Recording& recording() const { return recording_; }
  [[nodiscard]] const std::vector<Image>& images() const { return recording_.images; }
  [[nodiscard]] ReplayOptions& options() { return options_; }

  // For reports on every image, once for each. A window's scope or mark need be in only one of them; if it is in
  // none, the last call throws.
  Ledger replay(const Image& image, const std::vector<Consumer*>& consumers);
  // For reports on a single ledger.
  Ledger replay_main(const std::vector<Consumer*>& consumers);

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
  // What every report prints before its figures: why it is incomplete (the row `integrity`), and that it is sampled
  // (the row `sampling`). Nothing for a complete and exact recording.
  void write_caveats(Output& out, Format format) const;
  // The same on standard error, for exports.
  void warn() const;

 private:
  Ledger replay_one(const Image& image, const std::vector<Consumer*>& consumers, WindowMatches* matches);
  [[nodiscard]] std::vector<std::string> caveat_lines() const;

  Recording recording_;
  ReplayOptions options_;
  std::optional<int32_t> pid_;
  std::vector<Reason> reasons_;
  WindowMatches matches_;
  Progress progress_;
  size_t replayed_ = 0;
  uint64_t sample_bytes_ = 0;
  bool heap_recorded_ = false;
};

}  // namespace tinyprof::analyzer
