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

#include "analyzer/cli/command.h"
#include "analyzer/costs/profile.h"
#include "analyzer/figures/image_summary.h"
#include "analyzer/ranking/leak_filter.h"
#include "analyzer/resident/at.h"
#include "analyzer/resident/breakdown.h"
#include "shared/ledger/rss_history.h"

namespace tinyprof::analyzer {

struct ImageProfile {
  const Image& image;
  Ledger ledger;
  Profile profile;
};

struct TreeFigures {
  std::vector<ImageSummary> images;  // In the order of Analysis::images(), each with its own peaks.
  Costs totals;
  double calls_variance = 0;
  uint64_t peak_time_ns = 0;
  uint64_t largest_peak = 0;  // Of one image.
  std::optional<ledger::PeakRss> rss;
  uint64_t most_file_bytes = 0;                     // In the RSS of one image.
  std::map<Cost, std::vector<Occasion>> snapshots;  // That `resident` and `pinned` are from, one for each image.
};

// For the reports and exports of one cost: what --at and that cost's flag mean together. Throws Error.
struct ChosenCost {
  ChosenCost(const Invocation& invocation, std::string_view flag, Cost by_default);

  Cost cost;
  std::optional<At> at;         // For a cost that needs a snapshot.
  std::optional<Moment> until;  // For `held`.
};

class TreeProfiler {
 public:
  // Is given every stack's share of these costs, over one or more calls for an image. It must read no others.
  using Charger = std::function<void(const ImageProfile& image, std::span<const Cost> costs)>;
  struct Request {
    std::vector<Cost> costs;
    Profiler::Split split = Profiler::Split::by_stack;
    std::optional<At> at = {};
    std::optional<Moment> until = {};
    std::string_view argument = "RECORDING";  // That names the recording.
    Charger charger = {};
  };

  // Throws Error.
  TreeProfiler(const Invocation& invocation, Request request);

  [[nodiscard]] Analysis& analysis() { return analysis_; }
  [[nodiscard]] const Analysis& analysis() const { return analysis_; }
  [[nodiscard]] const LeakFilter& leaks() const { return leaks_; }
  [[nodiscard]] const TreeFigures& figures() const { return figures_; }
  [[nodiscard]] bool is_lead(const Image& image) const { return &image == lead_image_; }
  // Once it has been added.
  [[nodiscard]] const ImageProfile& lead() const { return *lead_; }
  [[nodiscard]] const ImageSummary& lead_summary() const { return figures_.images[index_of(lead_->image)]; }

  // For each image, in order. `consumers` take part in its replay. The result has the image's own peak.
  std::shared_ptr<ImageProfile> add(const Image& image, std::vector<Consumer*> consumers = {});
  // Adds the images that are left, and completes the figures.
  const TreeFigures& finish();
  // After that, for a cost that needs a snapshot and was not in the request. False if there is no snapshot.
  bool add_cost(Cost cost);

 private:
  [[nodiscard]] size_t index_of(const Image& image) const { return &image - analysis_.images().data(); }
  [[nodiscard]] bool is_tree() const { return analysis_.images().size() > 1; }
  void charge(const ImageProfile& image, std::span<const Cost> costs) const;
  void charge_peak(const PeakOfTree& peak);
  void charge_snapshots(std::span<const Cost> costs);
  [[nodiscard]] bool is_measured_at_snapshot(size_t index, std::optional<At>& at) const;

  Request request_;
  std::vector<Cost> snapshot_costs_;
  LeakFilter leaks_;
  Analysis analysis_;
  TreeFigures figures_;
  std::vector<HeapCurve> curves_;
  std::vector<ledger::RssHistory> rss_;
  const Image* lead_image_;
  std::shared_ptr<ImageProfile> lead_;
};

}  // namespace tinyprof::analyzer
