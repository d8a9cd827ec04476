#include "runner/collector/checkpoint_schedule.h"

#include <algorithm>
#include <utility>

namespace tinyprof::runner {

using Placement = ledger::SegmentWriter::Placement;

// A chunk is written whole, so it must be a small part of the limit. An event takes a few bytes at most.
void CheckpointSchedule::keep_chunks_small(ImageLedger& image) const {
  constexpr uint64_t limit_bytes_for_each_event = 128;
  if (store_.has_limit()) image.flush_if_behind(store_.max_bytes() / limit_bytes_for_each_event);
}

void CheckpointSchedule::after_round(std::span<ImageLedger* const> read, uint64_t time_ns,
                                     const ledger::TreePeak::Moments& tree_peak) {
  const auto write_if_due = [&](ImageLedger* image) {
    if (const auto placement = image->checkpoint_due()) image->checkpoint(time_ns, tree_peak, *placement);
  };
  for (ImageLedger* image : read) keep_chunks_small(*image);
  if (ImageLedger* image = std::exchange(ending_, nullptr)) image->checkpoint(time_ns, tree_peak, Placement::new_file);
  // The events that fill the room may be those of an image that is being closed. Checkpoints of the others, over and
  // over, would then only push out their past.
  const auto open_bytes = [&](const ImageLedger* image) {
    const uint64_t bytes = store_.open_bytes(image->summary().process.image);
    return image->can_checkpoint() && bytes >= image->expected_checkpoint_bytes() / 8 ? bytes : 0;
  };
  while (store_.needs_new_file()) {
    const auto fullest = std::ranges::max_element(images_, {}, open_bytes);
    if (fullest == images_.end() || open_bytes(*fullest) == 0) break;
    (*fullest)->checkpoint(time_ns, tree_peak, Placement::new_file);
  }
  std::ranges::for_each(read, write_if_due);

  // An idle image still writes samples of its memory.
  constexpr uint64_t ns_between_looks = 1'000'000'000;
  if (time_ns - looked_at_all_ns_ < ns_between_looks) return;
  looked_at_all_ns_ = time_ns;
  std::ranges::for_each(images_, write_if_due);
}

bool CheckpointSchedule::must_end_round(ImageLedger& image) const {
  keep_chunks_small(image);
  return store_.needs_new_file_at_once();
}

bool CheckpointSchedule::must_end_round_before_end(ImageLedger& image) {
  constexpr uint64_t least_gain = 8 << 10;
  constexpr uint64_t notable_events = 4096;
  if (!store_.has_limit() || !image.can_checkpoint()) return false;
  image.flush_if_behind(notable_events);
  if (store_.open_bytes(image.summary().process.image) < 2 * image.expected_checkpoint_bytes() + least_gain)
    return false;
  ending_ = &image;
  return true;
}

}  // namespace tinyprof::runner
