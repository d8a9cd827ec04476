// The cost `net`: what each stack holds where the window ends, less what it held where the window begins.
#pragma once

#include <optional>
#include <vector>

#include "analyzer/attribution/leak_filter.h"
#include "analyzer/recording/analysis.h"

namespace tinyprof::analyzer {

// Makes `held` 0 if the image had ended before these bounds do. Call it before the leaks are filtered.
void drop_held_if_ended(Analysis& analysis, const Bounds& bounds, const ReplayResult& ledger, Profile& profile);

// Each of the two moments is measured by a replay that ends there and has no other bound, so the events between them
// need not be read.
class NetMeter {
 public:
  struct Totals {
    uint64_t held_before = 0;
    uint64_t held_after = 0;
    uint64_t since_ns = 0;       // The latest of the images' earlier moments.
    size_t begun = 0;            // Images that began between the moments,
    size_t ended = 0;            // and that ended between them.
    uint64_t left_by_ended = 0;  // The part of `held_after` in images that ended over a second before the run.
    bool was_attached = false;   // So frees of older blocks are not seen.

    void operator+=(const Totals& other);
    // Half the width of the 95% interval of the total. An upper bound, as blocks that are live at both moments cancel.
    [[nodiscard]] uint64_t margin(uint64_t sample_bytes) const;
  };

  // Why `net` cannot be measured in the analysis' window, if so.
  static std::optional<Error> obstacle(const Analysis& analysis);

  // Before any image is replayed. With `is_only_cost`, it sets each image's bounds so that the report's own replay
  // measures the later moment. Throws Error.
  NetMeter(Analysis& analysis, LeakFilter leaks, bool is_only_cost);

  // Fills the cost into an image's profile, whose leaks have been filtered.
  void charge(const RecordedImage& image, const ReplayResult& ledger, Profile& profile);
  // For images of which only the sums are left.
  void add_held_after(uint64_t bytes) { totals_ += {.held_after = bytes}; }
  [[nodiscard]] const Totals& totals() const { return totals_; }

 private:
  // Each has only `until` and `last_seq`.
  struct Ends {
    std::optional<Bounds> before;  // None: the start.
    Bounds after;
  };

  void place_marks(const std::string& name, bool is_since);
  // What each stack holds at `bounds`, with the stacks numbered as in `ledger`.
  std::vector<Charge> held_at(const RecordedImage& image, const Bounds& bounds, const ReplayResult& ledger,
                              Split split);

  Analysis& analysis_;
  LeakFilter leaks_;  // A copy, so that the report counts what it left out only once.
  bool own_replay_serves_ = true;
  bool command_runs_on_ = false;
  std::vector<Ends> ends_;  // For each image.
  Totals totals_;
};

}  // namespace tinyprof::analyzer
