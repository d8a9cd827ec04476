// The peak of RSS, of one process image or of a tree. The runner and the analyzer both compute it here, from the same
// notes. See docs/resident.md.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "shared/ledger/model/notes.h"
#include "shared/ledger/model/resident_notes.h"

namespace tinyprof::ledger {

struct PeakRss {
  uint64_t bytes = 0;  // Without `profiler_bytes`.
  uint64_t time_ns = 0;
  uint64_t profiler_bytes = 0;
  bool operator==(const PeakRss&) const = default;
  TINYPROF_FIELDS(bytes, time_ns, profiler_bytes);
};

// The RSS of one image over time. It stays within about 12 KiB, however long the run.
class RssHistory {
 public:
  // Ignores notes that are not about memory. It needs the process note too, also where that is outside the window.
  // Throws the Error InvalidNote.
  void add(uint64_t time_ns, const Note& note);
  void add(const ProcessNote& process);
  void add(uint64_t time_ns, const SampleNote& sample);
  void add(const LastSeenNote& note) { last_seen_ns_ = note.time_ns; }
  void add(const EndNote& end) { reaped_peak_ = end.reaped_peak_rss; }
  // A sample lies outside the report's window. The kernel's high-water mark then counts only where it rose between two
  // samples inside.
  void exclude_sample();
  // The image has ended, and leaves the sum.
  void end(uint64_t time_ns) { end_ns_ = time_ns; }

  // No sample of this image or of a later one is older. Only BatchedRssPeak needs it.
  void start(uint64_t time_ns) { start_ns_ = time_ns; }
  // For a sum that may leave out the images that were forked from this one.
  void note_forks() { has_forks_ = true; }

  [[nodiscard]] uint32_t image() const { return image_; }
  [[nodiscard]] uint64_t start_ns() const { return start_ns_; }
  [[nodiscard]] uint32_t forked_from() const { return forked_from_; }
  [[nodiscard]] bool ends_before(uint64_t time_ns) const { return end_ns_ && *end_ns_ < time_ns; }
  // As last sampled by then, without the profiler's own.
  [[nodiscard]] uint64_t bytes_at(uint64_t time_ns) const;
  // The most that was code and other pages of the page cache.
  [[nodiscard]] uint64_t most_file_bytes() const { return most_file_bytes_; }

 private:
  friend class TreeRss;
  friend std::optional<PeakRss> peak_rss(std::span<const RssHistory* const> images, bool whole_run);

  // The RSS from `time_ns` until the next point. The first three sizes exclude the profiler's own memory.
  struct Point {
    uint64_t time_ns = 0;
    uint64_t anonymous = 0;
    uint64_t mapped = 0;            // Files and shared memory.
    uint64_t shared_anonymous = 0;  // The part of `anonymous` that another process has too, or `not_measured`.
    uint64_t profiler = 0;
    TINYPROF_FIELDS(time_ns, anonymous, mapped, shared_anonymous, profiler);
  };
  static constexpr uint64_t not_measured = UINT64_MAX;

  // In recordings whose samples have no `profiler` field, that figure and the shared bytes come from the snapshot that
  // follows a sample.
  struct OldFormat {
    std::optional<SampleNote> waiting;  // For the snapshot that may follow.
    uint64_t time_ns = 0;
    Snapshot arriving;
    ProfilerBytes profiler;  // This and the rest are of the last snapshot.
    uint64_t shared_memory = 0;
    std::optional<uint64_t> shared_anonymous;
  };

  void add_old_snapshot(const Note& note);
  void flush_old_sample();
  void add_complete(uint64_t time_ns, const SampleNote& sample);
  void add_point(const Point& point);
  [[nodiscard]] std::optional<PeakRss> own_peak() const;
  [[nodiscard]] std::optional<PeakRss> reaped_peak() const;

  uint32_t image_ = 0;
  uint32_t forked_from_ = 0;  // An image, or 0.
  uint64_t executable_ = 0;   // A hash of its path.
  bool attached_ = false;
  bool heap_recorded_ = false;
  bool excluded_any_ = false;
  bool has_forks_ = false;

  std::vector<Point> points_;
  std::vector<MappedFile> files_;  // Of the sample that listed most bytes.
  std::optional<PeakRss> peak_;
  std::optional<PeakRss> peak_before_samples_;  // The first sample's high-water mark.
  std::optional<uint64_t> high_water_;          // Of the sample before, unless that was excluded.
  uint64_t most_file_bytes_ = 0;
  uint64_t start_ns_ = 0;
  uint64_t last_sample_ns_ = 0;
  bool last_sample_is_final_ = false;  // It was taken at an exit, an exec or a detach.
  std::optional<uint64_t> last_seen_ns_;
  std::optional<uint64_t> end_ns_;
  std::optional<uint64_t> reaped_peak_;
  OldFormat old_;

 public:
  // As checkpoints store it.
  TINYPROF_FIELDS(image_, forked_from_, executable_, attached_, heap_recorded_, excluded_any_, points_, files_, peak_,
                  peak_before_samples_, high_water_, most_file_bytes_, start_ns_, last_sample_ns_,
                  last_sample_is_final_, last_seen_ns_, end_ns_, reaped_peak_);
};

// The highest sum at one moment, with shared pages once. None if there is no sample.
// `whole_run`: there are no other images, so a peak that is known only to be one of theirs counts too.
std::optional<PeakRss> peak_rss(std::span<const RssHistory* const> images, bool whole_run = false);

}  // namespace tinyprof::ledger
