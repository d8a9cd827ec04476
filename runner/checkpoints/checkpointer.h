// Stands between an image's events and its writer, keeps what its checkpoints need of them, and writes those.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "runner/checkpoints/definitions.h"
#include "runner/checkpoints/page_accounts.h"
#include "runner/checkpoints/pool_accounts.h"

namespace tinyprof::runner {

class Checkpointer final : public ledger::Writer {
 public:
  using Placement = ledger::SegmentWriter::Placement;

  // A writer that has no segments, as for JSONL, gets no checkpoints.
  Checkpointer(std::unique_ptr<ledger::Writer> writer, bool is_sampled, uint64_t start_ns);

  void executable(const Digest& sha256) override;
  void coverage(const ledger::Coverage& coverage) override;
  void stack(const ledger::Stack& stack, const ledger::FrameTree& tree) override;
  void events(std::span<const ledger::Event> events) override;
  // HeapAccounts has all that a checkpoint needs of these.
  void calls(ledger::CallRun run) override { writer_->calls(run); }
  void flush() override { writer_->flush(); }
  void use_workers(WorkerPool* workers) override { writer_->use_workers(workers); }
  // It has ended, and all its events have been given.
  void forget_thread(uint32_t id);

  // How the next checkpoint should be placed, if one is due. They are spaced by what they cost, in room and in time.
  [[nodiscard]] std::optional<Placement> due(uint64_t seq, uint64_t live_blocks) const;
  // A guess at its size.
  [[nodiscard]] uint64_t expected_bytes(uint64_t live_blocks) const;
  // False between the notes of one scan.
  [[nodiscard]] bool can_write() const { return segments_ != nullptr && !is_inside_scan_; }
  // `checkpoint` has the heap, and what the events do not tell. False if it was too large to be worth writing.
  bool write(uint64_t seq, uint64_t time_ns, ledger::Checkpoint checkpoint, Placement placement);
  [[nodiscard]] uint32_t count() const { return count_; }
  [[nodiscard]] const PageAccounts& pages() const { return pages_; }

 private:
  void take(const ledger::Event& event);
  void take_note(const ledger::Event& event);

  std::unique_ptr<ledger::Writer> writer_;
  ledger::SegmentWriter* segments_;  // The same, or null.
  bool is_sampled_;
  Definitions definitions_;
  PageAccounts pages_;
  PoolAccounts pools_;
  ledger::Timeline rss_;
  uint64_t untracked_frees_ = 0;
  uint64_t first_scan_seq_ = 0;
  bool is_inside_scan_ = false;

  uint32_t count_ = 0;
  uint64_t segment_seq_ = 0;  // Of the last one that was written.
  uint64_t tried_seq_ = 0;    // These three are of the last one that was made.
  uint64_t tried_bytes_ = 0;
  uint64_t tried_blocks_ = 0;
};

}  // namespace tinyprof::runner
