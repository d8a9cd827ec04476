// One process image, as far as its ledger has been written.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "analyzer/recording/recording.h"
#include "analyzer/replay/follower.h"
#include "analyzer/watch/live_counter.h"
#include "analyzer/watch/site_cache.h"

namespace tinyprof::analyzer {

class FollowedImage {
 public:
  // `since_ns` is given for an image that began after that time, so that all it does is growth.
  FollowedImage(RecordedImage image, std::optional<uint64_t> since_ns);
  FollowedImage(const FollowedImage&) = delete;

  // Reads what is new. A ledger that cannot be read ends here, with a problem().
  void poll(uint64_t now_ns);
  // It lasts until the next call of any of these three.
  SiteCache& sites(const Wrappers& wrappers, Places& places);
  void forget_sites() { sites_.reset(); }

  [[nodiscard]] const Receipt::Process& process() const { return image_.process; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] LiveCounter& counter() { return *counter_; }
  [[nodiscard]] const LiveCounter& counter() const { return *counter_; }
  [[nodiscard]] uint64_t sample_bytes() const { return follower_ ? follower_->ledger().sample_bytes() : 0; }
  [[nodiscard]] uint64_t last_event_ns() const { return last_event_ns_; }     // By the watcher's clock.
  [[nodiscard]] const std::optional<Error>& error() const { return error_; }  // That ended it.
  // Why its figures are not the whole truth, or empty. The text is the ledger's.
  [[nodiscard]] const std::string& problem() const { return problem_.empty() ? counter_->blind_spot() : problem_; }

 private:
  void forget_all();
  void read(uint64_t now_ns);

  RecordedImage image_;
  bool is_catching_up_;  // What the next poll brings is from before the watcher came.
  bool has_ended_ = false;
  std::string problem_;
  std::optional<Error> error_;
  uint64_t now_ns_ = 0;
  uint64_t last_event_ns_ = 0;
  uint64_t sites_made_ns_ = 0;
  // Each refers to those before it.
  std::unique_ptr<LiveCounter> counter_;
  std::optional<Follower> follower_;
  std::optional<SiteCache> sites_;
};

}  // namespace tinyprof::analyzer
