// Which images of a recording were scanned and when, and why the others were not. With no scan, `lost` and `reachable`
// are unknown, and every report takes that from here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/costs/accumulator.h"
#include "analyzer/recording/image_summary.h"

namespace tinyprof::analyzer {

class ScanCoverage {
 public:
  ScanCoverage(ScanRequest request, const Recording& recording);

  [[nodiscard]] const ScanRequest& request() const { return request_; }
  // For each image, in order.
  void add(const ImageSummary& summary, const ReplayResult& ledger, const Profile& profile);

  [[nodiscard]] size_t scanned_images() const { return scanned_; }
  [[nodiscard]] bool any() const { return scanned_ != 0; }
  // Whether the last image of the command's own process was scanned.
  [[nodiscard]] bool has_command() const { return images_.at(command_).scan.has_value(); }
  // Why not, as a clause such as "it was killed by signal 9". The text is the ledger's: escape it for where it goes.
  [[nodiscard]] const std::string& why_not() const { return images_.at(command_).why_not; }
  // Whether `retainers` would have anything to show.
  [[nodiscard]] bool has_retainers() const { return has_retainers_; }
  // The total of a cost that needs a scan. None if it is unknown.
  [[nodiscard]] std::optional<uint64_t> known(const Costs& totals, Cost cost) const {
    return any() ? std::optional(totals[cost]) : std::nullopt;
  }

  // Throws an Error with the reason and a remedy unless any(). `what` is unknown then: "lost".
  void require(std::string_view what) const;

  // Which scans were used unless they are those at exit, and which images are left out: a sentence for each of the two,
  // safe for a terminal. None if there is no scan at all.
  [[nodiscard]] std::vector<std::string> notices() const;
  // Those lines, or a row `scan` or `not_scanned` for each image. A report on two recordings gives each a `side`.
  void write(Output& out, std::string_view side = {}) const;

 private:
  struct Image {
    int32_t pid = 0;
    uint32_t number = 0;
    std::string program;  // These two are safe for a terminal.
    std::string ending;
    bool ended_in_exec = false;
    bool was_killed = false;
    size_t scans = 0;
    std::optional<Scan> scan = {};
    std::string why_not = {};
  };

  [[nodiscard]] std::string when(const Image& image) const;
  [[nodiscard]] std::string moments_notice() const;
  [[nodiscard]] std::string left_out_notice() const;

  ScanRequest request_;
  std::string path_;
  size_t command_;
  std::vector<Image> images_;
  size_t scanned_ = 0;
  bool has_retainers_ = false;
  bool has_mark_ = false;
  std::optional<Error> unknown_mark_;
};

}  // namespace tinyprof::analyzer
