// Decides which images get a checkpoint at the end of a round, and whether it begins a new file.
#pragma once

#include <cstdint>
#include <set>
#include <span>

#include "runner/checkpoints/ledger_store.h"
#include "runner/collector/image_ledger.h"

namespace tinyprof::runner {

class CheckpointSchedule {
 public:
  explicit CheckpointSchedule(const LedgerStore& store) : store_(store) {}

  // The images that are being recorded.
  void add(ImageLedger& image) { images_.insert(&image); }
  void remove(ImageLedger& image) { images_.erase(&image); }

  // `read` are those that had records in it. `tree_peak` has the round in it.
  void after_round(std::span<ImageLedger* const> read, uint64_t time_ns, const ledger::TreePeak::Moments& tree_peak);
  // A checkpoint can stand only between rounds. Under a size limit, these two may ask for the round to end early.
  // The first is for an image that has just taken some thousands of records.
  [[nodiscard]] bool must_end_round(ImageLedger& image) const;
  // The second is for one that is about to end. With a checkpoint there, all its events can be dropped.
  bool must_end_round_before_end(ImageLedger& image);

 private:
  void keep_chunks_small(ImageLedger& image) const;

  const LedgerStore& store_;
  std::set<ImageLedger*> images_;
  ImageLedger* ending_ = nullptr;
  uint64_t looked_at_all_ns_ = 0;
};

}  // namespace tinyprof::runner
