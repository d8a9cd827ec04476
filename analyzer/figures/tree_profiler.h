// The figures of a whole recording, which every report and export takes from here.
//
// Most costs are sums over the images. The peaks of the heap and of RSS are the highest sums at one moment, which is
// known only when every image has been read, so the images that were alive then are read again for their stacks.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "analyzer/attribution/leak_filter.h"
#include "analyzer/costs/accumulator.h"
#include "analyzer/figures/net_meter.h"
#include "analyzer/figures/query.h"
#include "analyzer/figures/scan_coverage.h"
#include "analyzer/recording/image_summary.h"
#include "analyzer/replay/at.h"
#include "analyzer/resident/breakdown.h"
#include "shared/metrics/rss_history.h"
#include "shared/metrics/tree_rss.h"

namespace tinyprof::analyzer {

struct ImageProfile {
  const RecordedImage& image;
  ReplayResult ledger;
  Profile profile;
  Timeline rss = {};
};

struct TreeFigures {
  std::vector<ImageSummary> images;  // In the order of Analysis::images(), each with its own peaks.
  Costs totals;
  double calls_variance = 0;
  uint64_t peak_time_ns = 0;
  uint64_t largest_peak = 0;  // Of one image.
  std::optional<ledger::PeakRss> rss;
  uint64_t most_file_bytes = 0;                         // In the RSS of one image.
  std::map<Cost, std::vector<SnapshotInfo>> snapshots;  // That `resident` and `pinned` are from, one for each image.
  bool lacks_rounding = false;  // An image has no `pinned`, as the size classes of its allocator are not known.

  [[nodiscard]] uint64_t rss_bytes() const { return rss ? rss->bytes : 0; }
};

class TreeProfiler {
 public:
  // Is given every stack's share of these costs, over one or more calls for an image. It must read no others.
  using Charger = std::function<void(const ImageProfile& image, std::span<const Cost> costs)>;
  struct Request {
    std::vector<Cost> costs;
    Split split = Split::by_stack;
    std::optional<At> at = {};
    Charger charger = {};
    bool needs_retainers = false;  // Of the scan that is chosen.
    // A checkpoint does not tell a block's thread. With this, an image whose checkpoints are of use is not split.
    bool split_is_optional = false;
    bool net_is_optional = false;  // It stays 0 where NetMeter has an obstacle, which is otherwise an Error.
  };

  // Throws Error.
  TreeProfiler(const Query& query, Request request);

  [[nodiscard]] Analysis& analysis() { return analysis_; }
  [[nodiscard]] const Analysis& analysis() const { return analysis_; }
  [[nodiscard]] const LeakFilter& leaks() const { return leaks_; }
  [[nodiscard]] const TreeFigures& figures() const { return figures_; }
  [[nodiscard]] NetMeter::Totals net() const { return net_ ? net_->totals() : NetMeter::Totals{}; }
  // Which images `lost` and `reachable` cover. Ask it before showing either: the others count as 0 in the figures.
  [[nodiscard]] const ScanCoverage& scans() const { return scans_; }
  [[nodiscard]] bool is_primary(const RecordedImage& image) const { return &image == primary_image_; }
  [[nodiscard]] const std::vector<ledger::RssHistory>& rss_histories() const { return rss_; }  // By image.
  // Tells of each change of the images' RSS together, with shared pages once.
  void follow_rss(const ledger::TreeRss::Observer& observer) const;
  [[nodiscard]] Split split_for(const RecordedImage& image) const;
  // Once it has been added.
  [[nodiscard]] const ImageProfile& primary() const { return *primary_; }
  [[nodiscard]] const ImageSummary& primary_summary() const { return figures_.images[index_of(primary_->image)]; }

  // For each image, in order. `consumers` take part in its replay. The result has the image's own peak.
  std::shared_ptr<ImageProfile> add(const RecordedImage& image, std::vector<Consumer*> consumers = {});
  // Adds the images that are left, and completes the figures.
  const TreeFigures& finish();
  // After that, for a cost that needs a snapshot and was not in the request. False if there is no snapshot.
  bool add_cost(Cost cost);

 private:
  [[nodiscard]] size_t index_of(const RecordedImage& image) const { return &image - analysis_.images().data(); }
  [[nodiscard]] bool is_tree() const { return analysis_.images().size() > 1; }
  void charge(const ImageProfile& image, std::span<const Cost> costs) const;
  [[nodiscard]] bool needs_peak() const;
  [[nodiscard]] bool can_use_saved_peak() const;
  [[nodiscard]] PeakOfTree find_peak() const;
  void add_forgotten_images();
  void charge_peak(const PeakOfTree& peak);
  void charge_snapshots(std::span<const Cost> costs);
  [[nodiscard]] bool is_measured_at_snapshot(size_t index, std::optional<At>& at) const;

  Request request_;
  std::vector<Cost> snapshot_costs_;
  LeakFilter leaks_;
  Analysis analysis_;
  std::optional<NetMeter> net_;
  TreeFigures figures_;
  ScanCoverage scans_;
  std::vector<HeapCurve> curves_;
  std::vector<ledger::RssHistory> rss_;
  uint64_t first_window_end_ns_ = UINT64_MAX;  // Of any image.
  const RecordedImage* primary_image_;
  std::shared_ptr<ImageProfile> primary_;
};

}  // namespace tinyprof::analyzer
