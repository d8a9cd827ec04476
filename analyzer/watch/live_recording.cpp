#include "analyzer/watch/live_recording.h"

#include <algorithm>

namespace tinyprof::analyzer {

LiveRecording::LiveRecording(const WatchOptions& options, uint64_t now_ns)
    : options_(options), now_ns_(now_ns), growth_since_ns_(now_ns) {
  list_images(std::nullopt);
  if (images_.empty()) throw Error("EmptyRecording", "no process has a ledger to follow", options.path);
}

void LiveRecording::list_images(std::optional<uint64_t> since_ns) {
  const Recording recording = open_recording(options_.path, options_.pid);
  is_recording_ = !recording.lone_ledger && recording.receipt && recording.receipt->status == Receipt::Status::running;
  problem_ = recording.receipt ? recording.receipt->failure.value_or("") : "";
  const auto runs = [](const RecordedImage& image) { return image.process.ended == ledger::EndKind::none; };
  const bool any_runs = std::ranges::any_of(recording.images, runs);
  std::set<std::filesystem::path> listed;
  for (const RecordedImage& image : recording.images) {
    if (image.ledger.empty()) {
      if (runs(image) && problem_.empty() && !image.process.blind_spots.empty())
        problem_ = image.process.blind_spots.front().cause;
      continue;
    }
    listed.insert(image.ledger);
    const bool is_last = !any_runs && &image == &recording.images[recording.main];
    if (!listed_.contains(image.ledger) && (runs(image) || is_last)) images_.emplace_back(image, since_ns);
  }
  listed_ = std::move(listed);
}

// The receipt of a run with many processes is long, so it is read only when the folder has changed. A file's time is
// coarse and may hide a change, so it is also read now and then.
void LiveRecording::list_new_images(uint64_t since_ns) {
  constexpr uint64_t longest_wait_ns = 5'000'000'000;
  std::error_code ignored;
  const auto folder_time = last_write_time(options_.path, ignored);
  if (!is_recording_ || (folder_time == listed_folder_time_ && now_ns_ - listed_ns_ < longest_wait_ns)) return;
  listed_folder_time_ = folder_time;
  listed_ns_ = now_ns_;
  try {
    list_images(since_ns);
  } catch (const Error& error) {
    problem_ = error.what();
  }
}

void LiveRecording::poll(uint64_t now_ns) {
  list_new_images(std::exchange(now_ns_, now_ns));
  drop_ended();  // The last to end may have successors now.
  bool any_runs = false;
  // Many may have come and gone since the last poll, and each has an open file, so they go at once.
  for (auto image = images_.begin(); image != images_.end();) {
    image->poll(now_ns);
    any_runs |= !image->has_ended();
    const bool is_gone = any_runs && image->has_ended() && image->process().pid != chosen_pid_;
    image = is_gone ? images_.erase(image) : std::next(image);
  }
  drop_ended();
  if (places_.size() <= most_places_) return;
  for (FollowedImage& image : images_) image.forget_sites();
  places_ = {};
  most_places_ = 0;
}

void LiveRecording::drop_ended() {
  const std::vector<FollowedImage*> kept = counted();
  const bool any_runs = !std::ranges::all_of(images_, &FollowedImage::has_ended);
  if (!any_runs && chosen_pid_) return;
  images_.remove_if(
      [&](const FollowedImage& image) { return image.has_ended() && std::ranges::count(kept, &image) == 0; });
}

std::vector<FollowedImage*> LiveRecording::counted() {
  std::vector<FollowedImage*> running;
  std::vector<FollowedImage*> ended;
  for (FollowedImage& image : images_) {
    if (!chosen_pid_ || image.process().pid == chosen_pid_) (image.has_ended() ? ended : running).push_back(&image);
  }
  if (!running.empty()) return running;
  // An image that made an exec has a successor.
  const auto was_replaced = [](const FollowedImage* image) { return image->process().ended == ledger::EndKind::exec; };
  if (!std::ranges::all_of(ended, was_replaced)) std::erase_if(ended, was_replaced);
  return ended;
}

bool LiveRecording::has_ended() const {
  return !is_recording_ && std::ranges::all_of(images_, &FollowedImage::has_ended);
}

void LiveRecording::restart_growth() {
  growth_since_ns_ = now_ns_;
  for (FollowedImage& image : images_) image.counter().restart_growth();
}

std::vector<LiveRecording::Site> LiveRecording::sites(std::span<const Place> path) {
  constexpr size_t spare_places = 10'000;
  std::vector<uint32_t> numbers;
  for (const Place& place : path) numbers.push_back(places_.number_of(place));
  std::vector<LiveFigures> sums;
  for (FollowedImage* image : counted()) {
    SiteCache& cache = image->sites(options_.wrappers, places_);
    for (StackIndex stack = 0; stack < image->counter().stacks(); ++stack) {
      const LiveFigures figures = image->counter().figures(stack);
      const std::optional<uint32_t> place = figures == LiveFigures{} ? std::nullopt : cache.place_after(stack, numbers);
      if (!place) continue;
      sums.resize(places_.size());
      sums[*place] += figures;
    }
  }
  if (most_places_ == 0) most_places_ = 2 * places_.size() + spare_places;
  std::vector<Site> sites;
  for (uint32_t place = 0; place < sums.size(); ++place) {
    if (sums[place] != LiveFigures{}) sites.push_back({&places_[place], sums[place]});
  }
  return sites;
}

LiveFigures total_of(const FollowedImage& image) {
  LiveFigures total;
  for (StackIndex stack = 0; stack < image.counter().stacks(); ++stack) total += image.counter().figures(stack);
  return total;
}

}  // namespace tinyprof::analyzer
