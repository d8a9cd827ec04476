// Turns the moments that depend on a whole recording, such as `peak`, `-10m` and `14:05`, into the times and event
// numbers that a replay takes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "analyzer/recording/recording.h"
#include "analyzer/replay/at.h"

namespace tinyprof::analyzer {

class Analysis;

// The members of a Window that say when.
struct Bounds {
  std::optional<Moment> since = {};
  std::optional<Moment> until = {};
  std::optional<uint64_t> first_seq = {};
  std::optional<uint64_t> last_seq = {};

  static Bounds of(const Window& window) { return {window.since, window.until, window.first_seq, window.last_seq}; }
  void apply_to(Window& window) const;
};

// The bounds of a window that only a recording can give a value.
struct UnresolvedBounds {
  std::optional<At> since = {};
  std::optional<At> until = {};
  bool until_is_at = false;  // It is the moment that is measured, so it must not be past the end.
  bool peak_is_of_rss = false;
};

// Reads no more than a moment needs, and nothing twice. Each function throws Error for a moment outside the recording,
// and for a pipe.
class MomentResolver {
 public:
  explicit MomentResolver(Analysis& analysis) : analysis_(analysis) {}

  // Sets the bounds of the analysis' own window.
  void resolve(const UnresolvedBounds& bounds, Window& window);
  // `before_end` and `clock` become `time`.
  At resolve(const At& at, std::string_view flag = "--at");
  void require_not_past_end(uint64_t time_ns, std::string_view flag);
  // The same for the time of --at. Call it after an image's replay, which most often shows that it is not.
  void require_at_not_past_end(const ReplayResult& ledger);

  // The time of the last event of the run.
  uint64_t end_ns();
  const std::vector<Mark>& marks_of(const RecordedImage& image);
  struct MarkUses {
    std::vector<const Mark*> by_image;  // Null where an image has none.
    std::optional<uint64_t> first_ns;   // An image that lacks the mark is measured at this time.
  };
  // The first use in each image, of those that `counts` accepts if it is given.
  MarkUses uses_of(const std::string& name, const std::function<bool(size_t image, const Mark&)>& counts = {});
  // Whether an image of a tree had ended before `until`, while the run went on. Its blocks were gone by then.
  bool had_ended(const ReplayResult& ledger, const std::optional<Moment>& until);

 private:
  struct ImageTimes {
    uint64_t end_ns = 0;
    uint64_t run_start_unix_ns = 0;
    std::vector<Mark> marks;
  };
  struct Peak {
    uint64_t time_ns = 0;
    std::vector<uint64_t> seqs;  // For each image, the event that it had reached; 0 if the time says as much.
  };

  const ImageTimes& times_of(const RecordedImage& image);
  bool has_mark(const std::string& name);
  std::optional<Moment> bound_of(const At& at, std::string_view flag, const UnresolvedBounds& bounds);
  void time_mark_for_others(Bounds bounds);
  uint64_t time_of_clock(const At& at, std::string_view flag);
  Peak heap_peak();
  Peak rss_peak();
  void require_file(std::string_view flag, std::string_view moment) const;
  [[nodiscard]] Error invalid(std::string_view flag, std::string_view moment, std::string_view why) const;

  Analysis& analysis_;
  std::vector<std::optional<ImageTimes>> times_;
  std::optional<uint64_t> end_ns_;
  std::optional<uint64_t> at_ns_;
  std::optional<Peak> peak_;
};

}  // namespace tinyprof::analyzer
