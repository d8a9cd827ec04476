#include "shared/metrics/rss_history.h"

#include <algorithm>
#include <deque>
#include <functional>

#include "shared/freestanding/saturating.h"
#include "shared/metrics/tree_rss.h"

namespace tinyprof::ledger {
namespace {

constexpr size_t max_history_points = 256;
constexpr uint64_t old_ring_bytes = 2 << 20;  // The most that a thread's ring held in the releases of OldFormat.

void raise_peak(std::optional<PeakRss>& peak, const std::optional<PeakRss>& other) {
  if (other && (!peak || other->bytes > peak->bytes)) peak = other;
}

}  // namespace

void RssHistory::add(uint64_t time_ns, const Note& note) {
  if (note.topic == SampleNote::topic) {
    add(time_ns, parse_sample(note));
  } else if (note.topic == ProcessNote::topic) {
    add(from_note<ProcessNote>(note));
  } else if (note.topic == LastSeenNote::topic) {
    add(from_note<LastSeenNote>(note));
  } else if (note.topic == EndNote::topic) {
    add(from_note<EndNote>(note));
  } else if (note.topic == Snapshot::topic && old_.waiting) {
    add_old_snapshot(note);
  }
}

void RssHistory::add(const ProcessNote& process) {
  image_ = process.image;
  forked_from_ = process.origin == Origin::fork && process.parent_image < process.image ? process.parent_image : 0;
  executable_ = std::hash<std::string>()(process.executable);
  attached_ = process.origin == Origin::attach;
  heap_recorded_ = process.heap_recorded && !process.allocator.empty();
}

void RssHistory::add(uint64_t time_ns, const SampleNote& sample) {
  flush_old_sample();
  if (sample.profiler) return add_complete(time_ns, sample);
  old_.waiting = sample;
  old_.time_ns = time_ns;
}

void RssHistory::exclude_sample() {
  flush_old_sample();
  excluded_any_ = true;
  high_water_.reset();
}

void RssHistory::add_old_snapshot(const Note& note) {
  if (!add_piece(old_.arriving, note) || !old_.waiting) return;
  const Snapshot snapshot = std::exchange(old_.arriving, {});
  old_.profiler = profiler_bytes_of(snapshot);
  old_.shared_memory = old_.waiting->shared;
  if (snapshot.sharing) old_.shared_anonymous = snapshot.sharing->shared_anonymous;
  flush_old_sample();
}

void RssHistory::flush_old_sample() {
  if (!old_.waiting) return;
  SampleNote sample = *old_.waiting;
  old_.waiting.reset();
  sample.profiler = old_.profiler;
  if (heap_recorded_) {
    sample.profiler->mapped += std::min(excess(sample.shared, old_.shared_memory), sample.threads * old_ring_bytes);
  }
  sample.shared_anonymous = old_.shared_anonymous;
  add_complete(old_.time_ns, sample);
}

void RssHistory::add_complete(uint64_t time_ns, const SampleNote& sample) {
  const ProfilerBytes profiler = sample.profiler.value_or(ProfilerBytes{});
  const uint64_t bytes = sample.program_rss();
  const uint64_t anonymous = std::min(bytes, excess(sample.anonymous, profiler.anonymous));
  const Point point{time_ns, anonymous, bytes - anonymous,
                    sample.shared_anonymous ? std::min(*sample.shared_anonymous, anonymous) : not_measured,
                    sample.rss - bytes};
  raise_peak(peak_, PeakRss{bytes, time_ns, point.profiler});

  // The kernel starts a new high-water mark at an exec, and at a fork from the child's own RSS.
  const bool is_first = points_.empty() && !attached_ && !excluded_any_;
  // The profiler's own memory only grows, until a detach.
  const uint64_t most_profiler = std::max(point.profiler, points_.empty() ? 0 : points_.back().profiler);
  const uint64_t spike = excess(sample.peak_rss, most_profiler);
  if ((is_first || (high_water_ && sample.peak_rss > *high_water_)) && spike > bytes) {
    raise_peak(is_first ? peak_before_samples_ : peak_, PeakRss{spike, time_ns, most_profiler});
    // The make-up of a spike between two samples is unknown. It is taken to be anonymous memory, and to have lasted no
    // time.
    add_point(
        {time_ns, spike - point.mapped, point.mapped, is_first ? not_measured : point.shared_anonymous, most_profiler});
  }
  add_point(point);

  high_water_ = sample.peak_rss;
  most_file_bytes_ = std::max(most_file_bytes_, sample.file);
  last_sample_ns_ = time_ns;
  last_sample_is_final_ = sample.sampling_ns.has_value();
  if (resident_bytes_of(sample.files) > resident_bytes_of(files_)) files_ = sample.files;
}

// When the history is full, the two most similar neighbours are merged into the lower one. Large swings survive, and a
// tree's sum never adds up sizes that did not occur together.
void RssHistory::add_point(const Point& point) {
  const auto unshared = [](const Point& each) { return excess(each.anonymous, each.shared_anonymous); };
  const auto difference = [&](const Point& one, const Point& other) {
    return distance(one.anonymous, other.anonymous) + distance(one.mapped, other.mapped) +
           distance(unshared(one), unshared(other));
  };
  if (points_.size() == max_history_points) {
    size_t closest = 0;
    uint64_t least = UINT64_MAX;
    for (size_t index = 0; index + 1 < points_.size() && least != 0; ++index) {
      if (const uint64_t each = difference(points_[index], points_[index + 1]); each < least) {
        least = each;
        closest = index;
      }
    }
    const uint64_t time_ns = points_[closest].time_ns;
    points_[closest] = std::ranges::min(points_[closest], points_[closest + 1], {}, [&](const Point& each) {
      return each.anonymous + each.mapped + unshared(each);
    });
    points_[closest].time_ns = time_ns;
    points_.erase(points_.begin() + static_cast<ptrdiff_t>(closest) + 1);
  }
  points_.push_back(point);
}

uint64_t RssHistory::bytes_at(uint64_t time_ns) const {
  const auto later = std::ranges::upper_bound(points_, time_ns, {}, &Point::time_ns);
  return later == points_.begin() ? 0 : std::prev(later)->anonymous + std::prev(later)->mapped;
}

std::optional<PeakRss> RssHistory::own_peak() const {
  std::optional<PeakRss> peak = peak_;
  if (!excluded_any_) raise_peak(peak, peak_before_samples_);
  if (peak && end_ns_) peak->time_ns = std::min(peak->time_ns, *end_ns_);
  return peak;
}

std::optional<PeakRss> RssHistory::reaped_peak() const {
  if (!reaped_peak_ || excluded_any_) return std::nullopt;
  const uint64_t profiler = points_.empty() ? 0 : points_.back().profiler;
  // The kernel's figure has no time. Use the sampled peak's time if that is nearly as high.
  const std::optional<PeakRss> sampled = own_peak();
  const uint64_t bytes = excess(*reaped_peak_, profiler);
  const bool is_same_peak = sampled && sampled->bytes >= bytes - bytes / 20;
  return PeakRss{bytes, is_same_peak ? sampled->time_ns : end_ns_.value_or(last_sample_ns_), profiler};
}

std::optional<PeakRss> peak_rss(std::span<const RssHistory* const> images, bool whole_run) {
  std::deque<RssHistory> flushed;
  std::vector<const RssHistory*> complete(images.begin(), images.end());
  std::optional<PeakRss> peak;
  for (const RssHistory*& image : complete) {
    if (image->old_.waiting) {
      flushed.emplace_back(*image).flush_old_sample();
      image = &flushed.back();
    }
  }
  // In a fixed order, so that the answer does not depend on the caller's.
  std::ranges::stable_sort(complete, {}, &RssHistory::image_);
  for (const RssHistory* image : complete) raise_peak(peak, image->own_peak());
  if (peak && complete.size() > 1) raise_peak(peak, TreeRss(complete).peak());
  for (const RssHistory* image : complete) raise_peak(peak, whole_run ? image->reaped_peak() : std::nullopt);
  return peak;
}

}  // namespace tinyprof::ledger
