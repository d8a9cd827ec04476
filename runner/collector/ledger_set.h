// The ledgers of a run: their numbers and files, the figures of them all, and the wait for their last names.
#pragma once

#include <deque>
#include <memory>
#include <vector>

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
  // Call it for each image whose heap may have changed in this round, before any call for a later round.
  void end_round(ImageLedger& image, uint64_t time_ns);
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

  [[nodiscard]] const std::deque<CollectedImage>& summaries() const { return summaries_; }
  [[nodiscard]] size_t ended_count() const { return rss_.size(); }
  [[nodiscard]] CollectorResult result() const;

 private:
  std::unique_ptr<ledger::Writer> open_in_folder(CollectedImage& summary) const;
  std::unique_ptr<ledger::Writer> open_main_ledger(CollectedImage& summary, const Destination::MainLedger& file);
  void move_main_ledger_to_folder(const Destination::MainLedger& file);

  CollectorOptions options_;
  uint64_t start_unix_ns_;
  FileSettings files_;
  Symbolizer symbolizer_;
  std::deque<CollectedImage> summaries_;  // By image number, from 1.
  std::vector<std::unique_ptr<ImageLedger>> ended_;
  ledger::TreePeak peak_;
  std::deque<ledger::RssHistory> rss_;   // Of each image that has ended.
  CollectedImage* command_ = nullptr;    // Its latest image.
  ImageLedger* open_command_ = nullptr;  // The same, until it has ended.
  Fd main_ledger_;
};

}  // namespace tinyprof::runner
