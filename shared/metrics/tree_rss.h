// Sums the RSS of a tree's images over time, with shared pages once.
//
// PSS would do that only if every process were read at the same instant, and it moves with processes outside the tree.
// So sharing is worked out from what each image knows alone:
// - A forked image adds the anonymous pages that no other process has. Those that it shares are taken to be its
//   parent's, as far as the parent has that many, and otherwise the same as its siblings'.
// - A mapped file counts as the sum of the images' resident bytes, but no more than the range of it that they cover.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "shared/metrics/rss_history.h"

namespace tinyprof::ledger {

class TreeRss {
 public:
  // Parents come before their children.
  explicit TreeRss(std::span<const RssHistory* const> images);

  // Is told of each change of the sum, in order of time.
  using Observer = std::function<void(uint64_t time_ns, uint64_t bytes)>;
  // Call it once.
  PeakRss peak(const Observer& observer = {});

 private:
  using Point = RssHistory::Point;
  using Counts = std::map<uint64_t, uint64_t>;  // How often each value occurs.

  struct Image {
    const RssHistory* history = nullptr;
    Image* parent = nullptr;  // Of a fork.
    std::span<const MappedFile> files;
    uint64_t inherited = 0;  // The estimate of its shared bytes where they were not measured.
    bool has_forks = false;
    bool has_left = false;
    Point now;
    Counts shared_by_forks;
  };

  struct File {
    uint64_t sum = 0;
    Counts starts;
    Counts ends;
    [[nodiscard]] uint64_t bytes() const;
  };

  struct Step {
    enum class Kind : uint8_t { sample, exiting, leave };
    uint64_t time_ns = 0;
    Kind kind = Kind::sample;
    Image* image = nullptr;
    const Point* point = nullptr;
  };

  std::vector<Step> steps();
  void set(Image& image, const Point& point);
  void leave(Image& image);
  void count_anonymous(Image& image, const Point& point);
  void count_files(const Image& image, int sign);
  void count_file(const MappedFile& part, int sign);
  static Image* living_ancestor(Image& image);
  static uint64_t shared_only_by_forks(const Image* image);
  static uint64_t anonymous_around(const RssHistory& history, uint64_t time_ns);

  std::vector<Image> images_;
  absl::flat_hash_map<uint64_t, File> files_;
  uint64_t total_ = 0;
  uint64_t profiler_ = 0;
};

}  // namespace tinyprof::ledger
