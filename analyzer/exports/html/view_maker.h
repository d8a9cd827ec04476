// Gathers one view of the page, which is of one image or of all together, and packs it.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/exports/html/answers.h"
#include "analyzer/figures/runtime_flags.h"
#include "analyzer/figures/totals_over_time.h"
#include "analyzer/stack_model/heap_rounds.h"
#include "analyzer/stack_model/moment_grid.h"
#include "analyzer/stack_model/stack_table.h"

namespace tinyprof::analyzer::html {

// With no values yet. `sample_bytes` is 0 for an exact run.
CostColumn column_for(Cost cost, uint64_t sample_bytes);

class ViewMaker {
 public:
  enum class Of : uint8_t { image, tree, recordings };

  ViewMaker(Of of, FrameList& frames) : of_(of), frames_(frames), table_(frames.table()) {}

  // The caller fills in the costs, the pages, and the chart's RSS and command.
  View view;
  AnswerMaker answers;

  // For each image, after the replay in which `rounds` took part.
  void add(const ImageProfile& image, SiteFinder& finder, std::span<const Cost> costs, HeapRounds& rounds);
  // For costs that a later replay has given.
  void add_costs(const ImageProfile& image, SiteFinder& finder, std::span<const Cost> costs);

  // How many steps of time a view of this size has room for.
  static size_t steps_for(size_t max_bytes);
  // Replays each image again, unless it is of several recordings: their clocks differ.
  std::string pack(Analysis& analysis, size_t max_bytes);

 private:
  struct Image {
    const RecordedImage* image;
    RowsOfLedger rows;
  };

  // How much of a cost has no known cause.
  struct Unknowns {
    uint64_t total = 0;
    uint64_t cut_short = 0;
    MissingRuntimeFlags missing_flags;
  };

  void add_warnings();
  RowsOfLedger add_rows(const ImageProfile& image, SiteFinder& finder, std::span<const Cost> costs,
                        std::span<const uint64_t> most_live);
  void add_marks(const ReplayResult& ledger, const HeapRounds& rounds);
  [[nodiscard]] bool has_heap() const { return std::ranges::count(view.costs, Cost::peak, &CostColumn::cost) != 0; }
  void draw_heap(const MomentGrid* grid, size_t steps);
  [[nodiscard]] std::vector<uint64_t> seqs_of(const MomentGrid& grid) const;

  Of of_;
  FrameList& frames_;
  StackTable table_;
  std::map<Cost, Unknowns> unknowns_;
  Strings thread_names_;
  std::vector<Image> images_;
  std::vector<HeapCurve> curves_;  // For each of those.
  HeapOverTime heap_;              // For the time that has no moments.
  size_t marks_ = 0;
  absl::flat_hash_map<uint64_t, uint64_t> mark_seqs_;  // By time.
  uint64_t first_ns_ = UINT64_MAX;                     // Before any event of the window.
  uint64_t last_ns_ = 0;
  uint64_t ended_ns_ = UINT64_MAX;  // Of a single image.
};

}  // namespace tinyprof::analyzer::html
