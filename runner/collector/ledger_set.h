// The ledgers of a run: their numbers and files, the figures of them all, and the wait for their last names.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runner/collector/checkpoint_schedule.h"
#include "runner/collector/closed_images.h"
#include "runner/collector/image_ledger.h"
#include "runner/processes/process_id.h"
#include "shared/metrics/tree_peak.h"

namespace tinyprof::runner {

class LedgerSet {
 public:
  LedgerSet(CollectorOptions options, uint64_t start_monotonic_ns, uint64_t start_unix_ns);

  // `process` has what is particular to the image. `is_command`: it is the command's own process.
  std::unique_ptr<ImageLedger> begin(ledger::ProcessNote process, const ProcessId& id, protocol::BlindSpot blind_spot,
                                     bool has_agent, bool is_command, uint64_t time_ns);
  // `read` are the images whose heaps may have changed in this round. Nothing more may happen at its time.
  void end_round(std::span<ImageLedger* const> read, uint64_t time_ns);
  CheckpointSchedule& checkpoints() { return checkpoints_; }
  // The image is exiting or dead, so its heap leaves the sum. Call it before that round is over.
  void found_ended(const ImageLedger& image, uint64_t time_ns) {
    peak_.remove_at(time_ns, image.summary().process.image);
  }
  void end(std::unique_ptr<ImageLedger> image, ledger::EndNote how);

  // For what was missed in no image in particular. It goes to the command's latest image: into its ledger if that is
  // still open, and in any case into the receipt.
  void add_blind_spot_of_run(const ledger::BlindSpotNote& spot);

  // Closes the ended ledgers that are ready. True if none is left.
  bool close_ready();
  void close_all();
  void when_named(std::function<void()> done) { symbolizer_.when_named(std::move(done)); }

  // None for an image that is forgotten.
  [[nodiscard]] std::optional<ledger::ImageIdentity> identity_of(uint32_t image) const;
  // These count the forgotten images too.
  [[nodiscard]] size_t begun_count() const { return begun_count_; }
  [[nodiscard]] size_t ended_count() const { return ended_count_; }
  [[nodiscard]] size_t forgotten_count() const { return forgotten_count_; }
  [[nodiscard]] CollectorResult result() const;

 private:
  struct HeldImage {
    CollectedImage summary;
    const ledger::RssHistory* rss = nullptr;  // Its sampler's, and `final_rss` once it has ended.
    ledger::RssHistory final_rss;
    bool is_closed = false;
  };

  [[nodiscard]] ClosedImages::Histories histories_in_memory() const;
  void move_out_if_unused(uint32_t image);
  void move_out(uint32_t image);
  LedgerStore::Run run_for_store();
  [[nodiscard]] bool must_keep(uint32_t image, Span lifetime_ns) const;
  // For an image whose ledger is closed. It is then in no result or receipt, though the two peaks still count it.
  void forget(uint32_t image);
  std::unique_ptr<ledger::Writer> open_in_folder(CollectedImage& summary);
  std::unique_ptr<ledger::Writer> open_main_ledger(CollectedImage& summary, const Destination::MainLedger& file);
  void move_main_ledger_to_folder(const Destination::MainLedger& file);

  CollectorOptions options_;
  uint64_t start_unix_ns_;
  FileSettings files_;
  LedgerStore store_;
  CheckpointSchedule checkpoints_{store_};
  Symbolizer symbolizer_;
  std::map<uint32_t, HeldImage> held_;  // By image. These are CollectorResult::images.
  std::shared_ptr<ClosedImages> closed_;
  uint32_t begun_count_ = 0;
  size_t ended_count_ = 0;
  size_t forgotten_count_ = 0;
  uint64_t last_end_ns_ = 0;
  uint64_t last_round_ns_ = 0;
  std::vector<std::unique_ptr<ImageLedger>> ended_;
  ledger::TreePeak peak_;
  CollectedImage* command_ = nullptr;    // Its latest image.
  ImageLedger* open_command_ = nullptr;  // The same, until it has ended.
  Fd main_ledger_;
};

}  // namespace tinyprof::runner
