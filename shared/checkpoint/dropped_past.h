// dropped.json: what a recording with --max-size keeps of the part that it has dropped, beside its ledgers'
// checkpoints. It is written before anything goes, so it is right whenever the recorder is killed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "shared/base/fields.h"
#include "shared/ledger/model/notes.h"
#include "shared/metrics/rss_history.h"
#include "shared/metrics/tree_peak.h"

namespace tinyprof::ledger {

// The sums of ended images whose ledgers are gone.
struct ForgottenImages {
  uint64_t images = 0;
  Amount allocated;
  Amount leaked;  // Without `runtime`.
  Amount runtime;
  Amount lost;  // These two are of those that were scanned.
  Amount reachable;
  uint64_t temporary = 0;
  uint64_t growth = 0;
  uint64_t mappings = 0;
  uint64_t mapped = 0;
  uint64_t largest_peak_bytes = 0;
  uint64_t events = 0;
  uint64_t lost_events = 0;
  std::vector<BlindSpotNote> blind_spots;  // One of each code.
  TINYPROF_FIELDS(images, allocated, leaked, runtime, lost, reachable, temporary, growth, mappings, mapped,
                  largest_peak_bytes, events, lost_events, blind_spots);

  void operator+=(const ForgottenImages& other);
};

struct DroppedPast {
  static constexpr std::string_view file_name = "dropped.json";

  uint64_t events_from_ns = 0;  // Every event from this time on is there.
  TreePeak::Moments tree_peak;  // These two are of the run up to when this was written.
  std::optional<PeakRss> peak_rss;
  ForgottenImages forgotten;
  std::vector<uint32_t> last_forgotten;  // Images that `forgotten` has, and whose ledgers may still be there.
  TINYPROF_FIELDS(events_from_ns, tree_peak, peak_rss, forgotten, last_forgotten);
};

std::string text_of(const DroppedPast& past);
// Empty if nothing has been dropped. Throws the Error InvalidReceipt.
DroppedPast read_dropped_past(const std::filesystem::path& folder);

}  // namespace tinyprof::ledger
