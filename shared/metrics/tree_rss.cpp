#include "shared/metrics/tree_rss.h"

#include <algorithm>
#include <cassert>

#include "shared/freestanding/saturating.h"

namespace tinyprof::ledger {
namespace {

// The kernel takes a while to free an exiting process, and the others' samples are up to this old. Without it, workers
// that reach their highest together and exit at once would not meet in the sum.
constexpr uint64_t exit_duration_ns = 20'000'000;

void count_value(std::map<uint64_t, uint64_t>& counts, uint64_t value, int sign) {
  if (const auto entry = counts.try_emplace(value).first; (entry->second += sign) == 0) counts.erase(entry);
}

}  // namespace

TreeRss::TreeRss(std::span<const RssHistory* const> images) : images_(images.size()) {
  absl::flat_hash_map<uint32_t, Image*> by_number;
  for (size_t index = 0; index < images.size(); ++index) {
    const RssHistory& history = *images[index];
    Image& image = images_[index];
    image.history = &history;
    image.files = history.files_;
    image.has_forks = history.has_forks_;
    image.has_left = history.points_.empty();
    if (const auto parent = by_number.find(history.forked_from_); parent != by_number.end()) {
      image.parent = parent->second;
      image.parent->has_forks = true;
      if (image.files.empty()) image.files = image.parent->files;
    }
    if (const Image* ancestor = living_ancestor(image); ancestor != nullptr && !history.points_.empty()) {
      image.inherited = anonymous_around(*ancestor->history, history.points_.front().time_ns);
    }
    if (history.image_ != 0) by_number[history.image_] = &image;
  }
}

// The greater of the samples on either side.
uint64_t TreeRss::anonymous_around(const RssHistory& history, uint64_t time_ns) {
  const std::vector<Point>& points = history.points_;
  const auto after = std::ranges::upper_bound(points, time_ns, {}, &Point::time_ns);
  return std::max(after == points.end() ? 0 : after->anonymous,
                  after == points.begin() ? 0 : std::prev(after)->anonymous);
}

std::vector<TreeRss::Step> TreeRss::steps() {
  std::vector<Step> steps;
  for (Image& image : images_) {
    const RssHistory& history = *image.history;
    if (history.points_.empty()) continue;
    const uint64_t end_ns = history.end_ns_.value_or(UINT64_MAX);
    for (const Point& point : history.points_) {
      steps.push_back({std::min(point.time_ns, end_ns), Step::Kind::sample, &image, &point});
    }
    uint64_t leave_ns = UINT64_MAX;
    if (const std::optional<uint64_t> last_seen_ns = history.last_seen_ns_) {
      leave_ns = std::max(*last_seen_ns, history.last_sample_ns_);
    } else if (history.last_sample_is_final_) {
      // When it exits, its shared pages become the other processes' own, and must not be counted twice meanwhile.
      leave_ns = history.last_sample_ns_ + (image.has_forks ? 0 : exit_duration_ns);
      if (image.parent != nullptr) steps.push_back({history.last_sample_ns_, Step::Kind::exiting, &image});
    }
    steps.push_back({std::min(leave_ns, end_ns), Step::Kind::leave, &image});
  }
  std::ranges::stable_sort(steps, {}, [](const Step& step) { return std::pair(step.time_ns, step.kind); });
  return steps;
}

PeakRss TreeRss::peak() {
  assert(total_ == 0);
  PeakRss peak;
  for (const Step& step : steps()) {
    Image& image = *step.image;
    if (image.has_left) continue;
    if (step.kind == Step::Kind::leave) {
      leave(image);
    } else if (step.kind == Step::Kind::exiting) {
      Point unshared = image.now;
      unshared.anonymous -= std::exchange(unshared.shared_anonymous, 0);
      set(image, unshared);
    } else {
      set(image, *step.point);
      if (total_ > peak.bytes) peak = {total_, step.time_ns, profiler_};
    }
  }
  return peak;
}

// The nearest ancestor that is still alive or, if none is, the first of the chain of forks.
TreeRss::Image* TreeRss::living_ancestor(Image& image) {
  while (image.parent != nullptr && image.parent->has_left && image.parent->parent != nullptr) {
    image.parent = image.parent->parent;
  }
  return image.parent;
}

uint64_t TreeRss::shared_only_by_forks(const Image* image) {
  if (image == nullptr || image->shared_by_forks.empty()) return 0;
  return excess(image->shared_by_forks.rbegin()->first, image->now.anonymous);
}

void TreeRss::set(Image& image, const Point& point) {
  if (point.mapped != image.now.mapped) {
    count_files(image, -1);
    image.now.mapped = point.mapped;
    count_files(image, 1);
  }
  profiler_ += point.profiler - std::exchange(image.now.profiler, point.profiler);
  count_anonymous(image, point);
}

void TreeRss::count_anonymous(Image& image, const Point& point) {
  Image* ancestor = living_ancestor(image);
  Point& now = image.now;
  const auto part = [&] {
    return now.anonymous - now.shared_anonymous + shared_only_by_forks(&image) + shared_only_by_forks(ancestor);
  };
  total_ -= part();
  now.anonymous = point.anonymous;
  if (ancestor != nullptr) {
    if (now.shared_anonymous != 0) count_value(ancestor->shared_by_forks, now.shared_anonymous, -1);
    const bool measured = point.shared_anonymous != RssHistory::not_measured;
    now.shared_anonymous = std::min(now.anonymous, measured ? point.shared_anonymous : image.inherited);
    if (now.shared_anonymous != 0) count_value(ancestor->shared_by_forks, now.shared_anonymous, 1);
  }
  total_ += part();
}

void TreeRss::leave(Image& image) {
  set(image, {});
  image.has_left = true;
  Image* ancestor = living_ancestor(image);
  if (ancestor == nullptr) return;
  total_ -= shared_only_by_forks(&image) + shared_only_by_forks(ancestor);
  for (const auto& [bytes, count] : std::exchange(image.shared_by_forks, {})) ancestor->shared_by_forks[bytes] += count;
  total_ += shared_only_by_forks(ancestor);
}

// The image has one list of files, which shrinks in proportion when less is resident. What the list lacks is taken to
// be the same in all images of one executable.
void TreeRss::count_files(const Image& image, int sign) {
  const uint64_t mapped = image.now.mapped;
  const uint64_t listed = resident_bytes_of(image.files);
  for (MappedFile part : image.files) {
    if (mapped < listed) {
      const bool from_start = part.start == 0 && part.end == part.resident;
      part.resident = static_cast<uint64_t>(static_cast<unsigned __int128>(part.resident) * mapped / listed);
      if (from_start) part.end = part.resident;
    }
    count_file(part, sign);
  }
  const uint64_t rest = excess(mapped, listed);
  count_file({.id = image.history->executable_, .start = 0, .end = rest, .resident = rest}, sign);
}

void TreeRss::count_file(const MappedFile& part, int sign) {
  if (part.resident == 0) return;
  File& file = files_[part.id];
  total_ -= file.bytes();
  file.sum += sign * part.resident;
  count_value(file.starts, part.start, sign);
  count_value(file.ends, part.end, sign);
  total_ += file.bytes();
}

uint64_t TreeRss::File::bytes() const {
  return ends.empty() ? 0 : std::min(sum, ends.rbegin()->first - starts.begin()->first);
}

}  // namespace tinyprof::ledger
