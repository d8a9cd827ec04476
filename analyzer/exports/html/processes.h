// The page's list of processes, and which of them get a view.
#pragma once

#include <map>
#include <vector>

#include "analyzer/exports/html/page.h"
#include "analyzer/figures/recording_sum.h"

namespace tinyprof::analyzer::html {

// The commands, and the largest other images by heap and by RSS in turn. Each has a weight, for its share of the page.
std::map<const RecordedImage*, size_t> images_with_views(const RecordingSum& sum);

// None where a heap was not seen at all.
std::optional<HeapFigures> heap_figures(const Costs& totals, std::optional<uint64_t> lost, uint64_t sample_bytes,
                                        bool is_partial);

class ProcessList {
 public:
  // For each image of each recording, in order, just after the TreeProfiler has added it.
  const ProcessRow& add(const RecordingSum& sum, const TreeProfiler& tree, const ImageProfile& image,
                        std::optional<size_t> view);
  void pack(const RecordingSum& sum, PageData& page);

 private:
  void label_rows();

  std::vector<ProcessRow> rows_;
  std::vector<std::vector<std::string>> arguments_;  // For each of those.
};

}  // namespace tinyprof::analyzer::html
