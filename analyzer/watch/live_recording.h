// Follows the images of a recording as they come and go, and sums their figures.
#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "analyzer/watch/followed_image.h"
#include "analyzer/watch/watch.h"

namespace tinyprof::analyzer {

// Only running images are kept, so its memory does not grow with time. The exceptions are the last to end, and the
// process that is chosen.
class LiveRecording {
 public:
  struct Site {
    const Place* place = nullptr;  // It lasts until the next poll.
    LiveFigures figures;
  };

  // Throws Error if there is no such recording, or it has no ledger yet.
  LiveRecording(const WatchOptions& options, uint64_t now_ns);

  void poll(uint64_t now_ns);
  void restart_growth();
  // None: all of them.
  void choose(std::optional<int32_t> pid) { chosen_pid_ = pid; }

  [[nodiscard]] std::optional<int32_t> chosen_pid() const { return chosen_pid_; }
  [[nodiscard]] const std::list<FollowedImage>& images() const { return images_; }
  // Those in the sums: the chosen ones that run or, if none does, the last that ended.
  std::vector<FollowedImage*> counted();
  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] uint64_t now_ns() const { return now_ns_; }
  [[nodiscard]] uint64_t growth_since_ns() const { return growth_since_ns_; }
  // Why the run has processes that are not seen, or empty. The text is the receipt's.
  [[nodiscard]] const std::string& problem() const { return problem_; }

  // Those with anything to show, in no order. `path` is a site and a chain of its callers; the result then has the
  // callers of the last.
  std::vector<Site> sites(std::span<const Place> path);

 private:
  void list_images(std::optional<uint64_t> since_ns);
  void list_new_images(uint64_t since_ns);
  void drop_ended();

  const WatchOptions& options_;
  uint64_t now_ns_;
  uint64_t growth_since_ns_;
  uint64_t listed_ns_ = 0;
  std::filesystem::file_time_type listed_folder_time_;
  std::set<std::filesystem::path> listed_;
  bool is_recording_ = false;
  std::string problem_;
  std::optional<int32_t> chosen_pid_;
  Places places_;
  size_t most_places_ = 0;  // With more, `places_` is made anew, as many are of ended images or lacked a name.
  std::list<FollowedImage> images_;
};

LiveFigures total_of(const FollowedImage& image);

}  // namespace tinyprof::analyzer
