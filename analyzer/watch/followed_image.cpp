#include "analyzer/watch/followed_image.h"

#include "analyzer/recording/image_summary.h"

namespace tinyprof::analyzer {

FollowedImage::FollowedImage(RecordedImage image, std::optional<uint64_t> since_ns)
    : image_(std::move(image)),
      is_catching_up_(!since_ns),
      counter_(std::make_unique<LiveCounter>(since_ns.value_or(0))) {}

void FollowedImage::poll(uint64_t now_ns) {
  now_ns_ = now_ns;
  if (has_ended_) return;
  try {
    read(now_ns);
  } catch (const Error& error) {
    // --max-size drops the ledgers of images that have ended.
    std::error_code ignored;
    if (exists(image_.ledger, ignored)) problem_ = error_.emplace(error).what();
    has_ended_ = true;
    forget_all();
  }
}

void FollowedImage::forget_all() {
  sites_.reset();
  follower_.reset();
  counter_ = std::make_unique<LiveCounter>(now_ns_);
}

void FollowedImage::read(uint64_t now_ns) {
  if (!follower_) follower_.emplace(image_.ledger, std::vector<Consumer*>{counter_.get()});
  has_ended_ = !follower_->poll();
  if (follower_->fell_behind()) {
    forget_all();
    is_catching_up_ = true;
    has_ended_ = !follower_.emplace(image_.ledger, std::vector<Consumer*>{counter_.get()}).poll();
  }
  std::exchange(is_catching_up_, false) ? counter_->start(now_ns) : counter_->advance(now_ns);

  const ReplayResult& ledger = follower_->ledger();
  ledger.names.check();
  if (last_event_ns_ == 0 || ledger.end_ns != image_.process.end_ns) last_event_ns_ = now_ns;
  image_.process = process_of(image_, ledger);
  if (!image_.process.blind_spots.empty()) {
    problem_ = image_.process.blind_spots.front().cause;
  } else if (!ledger.heap_recorded() && counter_->blind_spot().empty()) {
    const Reason reason = heap_not_recorded({});
    problem_ = reason.cause + "; " + reason.remedy;
  }
}

SiteCache& FollowedImage::sites(const Wrappers& wrappers, Places& places) {
  static const ReplayResult unread;
  if (sites_ && !sites_->is_due(has_ended_ ? UINT64_MAX : now_ns_ - sites_made_ns_)) return *sites_;
  sites_made_ns_ = now_ns_;
  return sites_.emplace(follower_ ? follower_->ledger() : unread, *counter_, wrappers, places);
}

}  // namespace tinyprof::analyzer
