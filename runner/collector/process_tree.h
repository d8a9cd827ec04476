// Follows the processes of a run: which rings belong to which image, what began each image, and what ended it.
//
// An image ends only on proof, since its rings then go to other processes: the process is gone or a zombie, its address
// space is, or another image reports from it. A round visits only the images that have something to do, so idle
// processes and threads cost nothing.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "runner/collector/ledger_set.h"
#include "runner/processes/descendant_poller.h"
#include "runner/processes/pending_execs.h"
#include "runner/processes/process_finder.h"
#include "runner/resident/oom_watch.h"
#include "runner/transport/channel_host.h"

namespace tinyprof::runner {

// For the collector's thread. Times count from the start of the run.
class ProcessTree {
 public:
  // `channel` is null if the run has no agent.
  ProcessTree(const CollectorOptions& options, ChannelHost* channel, LedgerSet& ledgers, WorkerPool& workers);

  // The command's execve has succeeded. Until then no ring is read.
  void command_started(Exec exec);
  void add_unattached(ledger::ProcessNote process, const std::string& cause);
  [[nodiscard]] OpenProcesses open_processes() const;
  // It takes effect in the next round, which has all that the process wrote.
  void process_ended(NamespacedPid process, std::optional<proc::ExitStatus> status);
  void mark(const std::string& name);
  std::vector<ScanOutcome> scan(ScanMode mode, ledger::ScanCause cause);
  // Between these two, wait for the names.
  void submit_names();
  void flush();

  // Takes what the rings hold, and gives the number of records.
  uint64_t collect(uint64_t now_ns);
  // Flushes the ledgers that are behind, and polls for the execs and exits that no agent announces.
  void do_periodic_work();
  // Flushes those whose images have grown. True if some are left for the next round.
  bool flush_growth();
  // Closes the channel, and ends every image.
  void finish(uint64_t now_ns);
  // After std::bad_alloc. The images are never destroyed: Abseil's tables crash then, once they have failed to grow.
  void abandon() { [[maybe_unused]] static const auto* const kept = new auto(std::move(tracked_)); }

  // The monotonic time at which a sample of memory is due.
  [[nodiscard]] uint64_t next_sample_ns() const {
    return samples_due_.empty() ? UINT64_MAX : samples_due_.begin()->first;
  }

 private:
  // An address space with rings, or an image without the agent. It outlives its ledger while its rings are in use.
  struct TrackedImage {
    uint64_t serial = 0;  // A parent's is lower than its children's.
    std::optional<uint32_t> key;
    ProcessId id;
    std::unique_ptr<ImageLedger> image;
    Merge merge;
    std::vector<uint32_t> slots;
    bool begun = false;
    bool ended = false;
    std::optional<proc::ExitStatus> status;
    std::optional<uint64_t> exiting_since_ns;
    std::optional<uint64_t> ended_ns;  // When the image was found to be exiting or dead.
    uint64_t exit_frame = 0;           // Not 0 while it waits in _exit to be scanned.
    uint64_t sample_due_ns = 0;
    uint64_t helped_until_ns = 0;  // Its encoding is another thread's until then.
    bool is_read = false;          // By read_in_parallel, in this round.
    bool missed = false;           // The last poll did not find the process.
  };
  struct Slot {
    TrackedImage* tracked = nullptr;
    bool divided = false;
    std::array<std::optional<uint32_t>, protocol::rings_in_divided_slot> rings;  // Their numbers in the merge.
  };
  struct ProcessEnd {
    NamespacedPid process;
    std::optional<proc::ExitStatus> status;
  };
  using TrackedImages = std::map<uint64_t, TrackedImage*>;  // By serial.

  // Calls visit(TrackedImage&) in order of serial, also with those that are added meanwhile. It may remove any.
  static void each_image(auto& images, auto visit) {
    for (auto next = images.begin(); next != images.end();) {
      const auto [serial, tracked] = *next;
      visit(*tracked);
      next = images.upper_bound(serial);
    }
  }

  TrackedImage& add_image();
  void take_offers();
  void poll_memory(TrackedImage& tracked);
  void schedule_sample(TrackedImage& tracked, uint64_t due_ns);
  void probe_rss();
  [[nodiscard]] std::vector<TrackedImage*> images_to_share_out() const;
  uint64_t read_in_parallel(uint64_t monotonic_now);
  void open_round(TrackedImage& tracked, bool ended);
  uint64_t read(TrackedImage& tracked, bool ended);
  uint64_t take_round(TrackedImage& tracked, bool ended);
  ScanOutcome scan(TrackedImage& tracked, ScanMode mode, ledger::ScanCause cause);
  void take_message(TrackedImage& tracked, const Record& record);
  void begin_image(TrackedImage& tracked, const Record& record);
  void start_ledger(TrackedImage& tracked, ledger::ProcessNote process, protocol::BlindSpot blind_spot, bool has_agent,
                    uint64_t time_ns);
  void announce_exec(const TrackedImage& tracked, const Record& record);
  void give_up_on_agent(Exec& exec);
  void end_round();
  void split_round(TrackedImage& tracked);
  void prepare_for_end(TrackedImage& tracked);
  void found_ended(TrackedImage& tracked);
  void end(TrackedImage& tracked, ledger::EndKind how);
  void end_ledger(TrackedImage& tracked, ledger::EndKind how);
  void retire_key(uint32_t key);
  void add_new_descendants(DescendantPoller& poller);
  void look_for_ends();
  void apply(const ProcessEnd& process_end);
  void count_losses_everywhere();
  void declare_refusals();
  [[nodiscard]] uint32_t image_number_of(NamespacedPid process) const;
  [[nodiscard]] bool is_command(const ProcessId& id) const;

  const CollectorOptions& options_;
  ChannelHost* channel_;
  LedgerSet& ledgers_;
  WorkerPool& workers_;
  std::optional<ProcessId> command_;
  bool command_ended_ = false;
  uint64_t now_ns_ = 0;
  uint64_t looked_for_ends_ns_ = 0;
  std::optional<DescendantPoller> poller_;  // In a run with no agent.
  ProcessFinder finder_;

  std::map<uint64_t, TrackedImage> tracked_;  // By serial.
  uint64_t last_serial_ = 0;
  std::vector<uint64_t> ended_;  // They are removed after the round.
  TrackedImages active_;         // With a ring that is watched, or a sample to write.
  TrackedImages read_in_round_;
  TrackedImages unflushed_;  // With events or names that are not in the file yet.
  TrackedImages growing_;
  uint64_t last_probed_ = 0;  // A serial.
  OomWatch oom_;              // By serial.
  std::set<std::pair<uint64_t, TrackedImage*>> samples_due_;
  ProcessIndex<TrackedImage> by_process_;
  std::unordered_map<uint32_t, TrackedImage*> by_key_;
  std::unordered_map<uint32_t, Slot> slots_;
  std::unordered_map<uint32_t, uint32_t> image_numbers_by_key_;
  std::deque<uint32_t> ended_keys_;
  PendingExecs execs_;
  std::vector<ProcessEnd> ends_;
};

}  // namespace tinyprof::runner
