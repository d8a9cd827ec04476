// Takes what a reader reads of one ledger: validates it, follows its blocks, and tells the consumers.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analyzer/replay/causal_trees.h"
#include "analyzer/replay/verdict.h"
#include "analyzer/replay/window_filter.h"
#include "shared/checkpoint/checkpoint.h"
#include "shared/ledger/io/segments.h"

namespace tinyprof::analyzer {

// Throws Error.
class LoadedCheckpoint {
 public:
  LoadedCheckpoint(ledger::SegmentReader& reader, const ledger::CheckpointPlace& at);

  // Of a pool, or with none of the heap. Null if there has been no such pool.
  [[nodiscard]] const ledger::HeapState* heap(const std::optional<std::string>& pool) const;
  // Its blocks, by id. Each call must name the same.
  [[nodiscard]] std::span<const ledger::LiveBlock> blocks(const std::optional<std::string>& pool) const;

  ledger::CheckpointPlace place;
  std::string where;  // For messages.
  ledger::CheckpointContent definitions;
  ledger::Checkpoint state;

 private:
  mutable std::optional<std::vector<ledger::LiveBlock>> blocks_;
};

class Pass final : public ledger::Sink {
 public:
  Pass(ReplayResult& ledger, ledger::Reader& reader, const ReplayOptions& options,
       const std::vector<Consumer*>& consumers);

  void executable(const Digest& sha256) override;
  void coverage(const ledger::Coverage& coverage) override;
  void stack(const ledger::Stack& stack, const ledger::FrameTree& tree) override;
  void events(std::span<const ledger::Event> events) override;
  void calls(ledger::CallRun run) override;
  Findings finish(bool whole_file);

  // Takes the checkpoint at which the reader stands, in place of the events that it has not been given.
  enum class Entry : uint8_t {
    by_window,
    blocks_only,  // The past is outside the window, whatever that says.
  };
  // `left_at` is the number of the checkpoint up to which it has been given all, or 0.
  void resume(ledger::SegmentReader& reader, const LoadedCheckpoint& checkpoint, Entry entry, uint32_t left_at = 0);
  // Whether a free that this would skip may be that of a temporary block of the window.
  bool would_miss_temporary(const LoadedCheckpoint& later, uint32_t left_at);
  // Throws CheckpointMismatch unless it agrees with the events so far.
  void audit(const LoadedCheckpoint& checkpoint);

  [[nodiscard]] bool is_past_window() const { return close_announced_; }
  [[nodiscard]] bool has_stopped() const { return findings_.stopped; }

 private:
  void take_fast_path(ledger::CallRun& run, bool in_window);
  void take(const ledger::Event& event, const ledger::Event* next);
  StackIndex stack_of(const ledger::Event& event);
  void note_missing_stack(const ledger::Event& event, StackIndex stack);
  void note(std::optional<Error>& fault, const ledger::Event& event, std::string cause);
  void note_disorder(const ledger::Event& event);
  void take_other(const ledger::Event& event, bool in_window);
  void define_scope(uint32_t id, const std::string& path);
  void take_note(const ledger::Event& event, const ledger::Note& note);
  void take_scan_note(const ledger::Event& event, const ledger::Note& note);
  void take_definitions(std::span<const ledger::Event> events);

  ReplayResult& ledger_;
  ledger::Reader& reader_;
  const ReplayOptions& options_;
  const std::vector<Consumer*>& consumers_;
  std::vector<Consumer*> operation_consumers_;
  WindowFilter window_;
  CausalTrees trees_;
  Findings findings_;
  uint64_t last_seq_ = 0;
  bool close_announced_ = false;
  bool is_defining_ = false;  // What comes is from a checkpoint, and may be known.
  ledger::ScanReader scans_;
};

}  // namespace tinyprof::analyzer
