// One process image: its ledger, from the first event to the last.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "runner/blind_spots/anonymous_mappings.h"
#include "runner/build_trace/journal.h"
#include "runner/checkpoints/checkpointer.h"
#include "runner/collector/collector.h"
#include "runner/collector/image_detours.h"
#include "runner/events/custom_allocators.h"
#include "runner/events/heap_events.h"
#include "runner/events/scopes.h"
#include "runner/events/thread_names.h"
#include "runner/python/python_stacks.h"
#include "runner/resident/growth_schedule.h"
#include "runner/resident/sampler.h"
#include "runner/rings/merge.h"
#include "runner/scan/scanner.h"
#include "shared/ledger/io/output.h"

namespace tinyprof::runner {

// Any call may throw Error, as when the disk is full.
class ImageLedger {
 public:
  // `summary` has the process, and is kept up to date. It and `files` must outlive the image.
  // `has_agent`: records will come, if the run asks for any. `pid` is as /proc lists it, or 0.
  ImageLedger(CollectedImage& summary, pid_t pid, std::unique_ptr<ledger::Writer> writer,
              std::unique_ptr<ImageSymbolizer> names, protocol::BlindSpot blind_spot, bool has_agent,
              const FileSettings& files, ScanMode scan_at_exit, DetourPlanner* planner = nullptr);

  // Since the run began: the time of the events from here on.
  void set_time(uint64_t time_ns) { events_.set_time(time_ns); }

  // Takes the merge's records, up to one that tells of a process beginning or ending, which it gives back. Null at the
  // end of the round. `count` goes up by the records taken. After every few thousand it calls `pause`, which may
  // end the round and begin another.
  const Record* take_records(Merge& merge, uint64_t& count, const std::function<void()>& pause = {}) {
    return take_records(merge, count, pause, false);
  }
  // The same, for any one thread while others do this for other images. It also stops at a record that concerns what
  // images share, such as their modules' files. False if it has stopped at a record, which it has not taken.
  bool take_own_records(Merge& merge, uint64_t& count) { return take_records(merge, count, {}, true) == nullptr; }
  // See ledger::Writer::use_workers.
  void use_workers(WorkerPool* workers) { writer_->use_workers(workers); }
  // `waiter` is the thread that stands still meanwhile, if any.
  void mark(const std::string& name, uint32_t waiter = 0);
  // The thread waits in _exit.
  void at_exit(uint32_t waiter);
  // `request` has its mode, its cause and what only the process tree knows. `merge` is the image's.
  ScanOutcome scan(ScanRequest request, const Merge& merge);
  // Why no scan of this image can be made, whatever the process does. Empty if one can.
  [[nodiscard]] std::string obstacle_to_scan() const;
  // What the heap did since the last call.
  std::span<const ledger::HeapRound> end_round() { return heap_.accounts().end_round(); }
  // Once that round is in the peak of the tree.
  void settle_round(uint64_t time_ns, const ledger::TreePeak::Moments& tree_peak) {
    heap_.accounts().settle(time_ns, tree_peak, summary_.process.image);
  }
  // After that, and before the next record.
  void checkpoint(uint64_t time_ns, const ledger::TreePeak::Moments& tree_peak, Checkpointer::Placement placement);
  [[nodiscard]] bool can_checkpoint() const { return writer_->can_write(); }
  [[nodiscard]] std::optional<Checkpointer::Placement> checkpoint_due() const {
    return writer_->due(events_.last_seq(), heap_.accounts().live_blocks());
  }
  [[nodiscard]] uint64_t expected_checkpoint_bytes() const {
    return writer_->expected_bytes(heap_.accounts().live_blocks());
  }
  // If at least this many events are not in the file yet.
  void flush_if_behind(uint64_t events);
  // Once it is closed: what stays of it if its ledger is dropped.
  [[nodiscard]] ledger::ForgottenImages totals() const;
  [[nodiscard]] MemorySampler& memory() { return memory_; }
  [[nodiscard]] uint32_t thread_of(const Record& record) const { return rings_[record.ring]->thread->id; }
  void keep_to_memory_totals() { memory_.keep_to_totals(); }
  void add_note(ledger::Note note) { events_.add_note(std::move(note)); }
  [[nodiscard]] bool has_stacks() const { return stacks_.count() != 0; }
  void add_losses(uint64_t count) { summary_.lost_events += count; }

  // The image's first ring, whose header has the counters of the whole image.
  void count_in(protocol::RingHeader& first_ring) { first_ring_ = &first_ring; }
  // Once for each code. The ledger is still open.
  void add_blind_spot(const ledger::BlindSpotNote& spot);

  // Writes the names that are ready, and flushes the file if it is `flush_interval_ns` behind. Returns true once
  // nothing is left to write.
  bool do_periodic_work(uint64_t now_ns, uint64_t flush_interval_ns);

  // Flushes the file sooner than that if the image has grown. Once `has_grown`, call it each round until it gives
  // false.
  bool flush_growth(uint64_t now_ns);
  [[nodiscard]] bool has_grown(uint64_t now_ns) const { return growth_.has_grown(now_ns); }
  void set_rss(uint64_t bytes) { growth_.set(GrowthSchedule::Measure::rss, bytes); }

  void submit_names() { names_->submit(false); }

  // No more records come. The ledger can be closed once the last names are known.
  void end(ledger::EndNote how);
  [[nodiscard]] bool can_close() const { return names_->is_idle(); }
  void close();
  // For other readers of v3. Does nothing if the executable could not be read.
  void copy_executable(const Folder& folder, const std::string& name) const;

  [[nodiscard]] const CollectedImage& summary() const { return summary_; }

 private:
  struct RingState {
    std::shared_ptr<Thread> thread = std::make_shared<Thread>();
    StackPath path;
    PythonPath python;
  };

  void share_with_rings(const Merge& merge);
  const Record* take_records(Merge& merge, uint64_t& count, const std::function<void()>& pause, bool only_own);
  uint64_t take_known_calls(Merge& merge, RingState& ring_state, uint64_t most);
  bool take_with_python(const Record& record, RingState& ring_state);
  void note_glibc();
  void meet_python(const Record& record);
  bool take_rare(const Record& record, RingState& ring_state);
  bool take_message(const Record& record, RingState& ring_state);
  void begin_thread(RingState& ring_state, const protocol::ThreadMessage& message);
  void end_thread(Thread& thread);
  void declare_allocators();
  void declare_unseen_heaps();
  [[nodiscard]] bool has_blind_spot(std::string_view code) const;
  [[nodiscard]] bool frees_unseen_blocks() const;
  void write_names();
  void flush(uint64_t now_ns, bool for_growth);
  void find_runtime_blocks();
  [[nodiscard]] std::string why_not_scanned() const;

  CollectedImage& summary_;
  pid_t pid_;
  std::unique_ptr<Checkpointer> writer_;
  std::unique_ptr<ImageSymbolizer> names_;
  EventStream events_;
  CodeMap code_;
  StackTree stacks_;
  std::unique_ptr<PythonStacks> python_;  // From its announcement on.
  // Records up to this type are heap calls that have no Python frames. One comparison is all that native programs pay.
  protocol::Type last_native_only_ = protocol::Type::reallocate;
  OperationCounter operations_;
  HeapEvents heap_;
  CustomAllocators custom_allocators_;
  ImageDetours detours_;
  AnonymousMappings mappings_;
  Scanner scanner_;
  std::optional<std::string> not_scanned_;  // Once a scan at its end has been tried: why that failed, or empty.
  std::shared_ptr<const UnseenHeaps> unseen_heaps_;  // From the end on.
  Scopes scopes_;
  ThreadNames thread_names_{events_};
  FileJournal files_;
  std::vector<std::unique_ptr<RingState>> rings_;  // By ring.
  std::map<uint32_t, std::weak_ptr<Thread>> threads_;
  bool sees_heap_;
  bool has_unhooked_malloc_;      // Until that has been declared.
  bool awaits_first_allocation_;  // Which sets up glibc's malloc.
  ScanMode scan_at_exit_;
  MemorySampler memory_;
  protocol::RingHeader* first_ring_ = nullptr;
  std::vector<ledger::EndNote::Unjoined> unjoined_;
  // Written by the symbolizer's thread, until that is idle.
  std::shared_ptr<ledger::Amount> runtime_ = std::make_shared<ledger::Amount>();
  size_t rings_known_ = 0;
  uint64_t allowance_told_ = 0;
  bool has_digest_ = false;
  uint64_t chunk_seq_ = 0;  // Of the last flush_if_behind.
  uint64_t flushed_seq_ = 0;
  uint64_t flushed_ns_;
  GrowthSchedule growth_;
  uint64_t mapped_bytes_ = 0;                  // Mapped less unmapped, as far as that was seen.
  std::optional<uint64_t> names_deadline_ns_;  // While a flush for growth waits for names.
  bool has_provisional_names_ = false;
};

}  // namespace tinyprof::runner
