// However far cohorts are merged, each site's sums equal those of a replay of the same window.
#include <map>
#include <random>

#include "analyzer/recording/analysis.h"
#include "analyzer/stack_model/cohorts.h"
#include "analyzer/stack_model/heap_rounds.h"
#include "tests/support/analyzing.h"

namespace tinyprof::analyzer {
namespace {

class StackModel : public test::Analyzing, public testing::WithParamInterface<size_t> {};

TEST_P(StackModel, CohortsGiveWhatAWindowDoes) {
  box.must("cc -O1 -g -pthread -I$SOURCE/include $FIXTURES/time/random_heap.c -o random_heap");
  record_as("r", "./random_heap 5 60000 3");
  Analysis analysis({.path = box.path() / "r"});
  const RecordedImage& image = analysis.images().front();
  CostAccumulator accumulator;
  HeapRounds rounds(9);
  const ReplayResult ledger = analysis.replay(image, {&accumulator, &rounds});
  const Profile profile = accumulator.take();
  const Wrappers wrappers;
  SiteFinder finder(ledger, profile, wrappers);
  FrameTable frames;
  StackTable table(frames);
  constexpr std::array costs{Cost::bytes};
  const RowsOfLedger rows = table.add({ledger, profile, costs, [](uint32_t) { return 0U; }}, finder);

  std::vector<uint64_t> given_ns = rounds.mark_times_ns;
  given_ns.insert(given_ns.end(), {0, ledger.end_ns + 100});
  MomentGrid grid({&rounds.curve, 1}, given_ns, 256);
  const Pruning pruning(table, costs);
  CohortTable cohorts(grid, pruning, SIZE_MAX, GetParam());
  CohortCounter counter(cohorts, rows, 0);
  analysis.replay_again(image, {&counter});
  cohorts.fit(SIZE_MAX, GetParam());

  const MomentGrid::Cuts cuts = grid.cuts_of(0);
  using Sums = std::map<std::pair<Cost, uint32_t>, uint64_t>;  // By site.
  const auto site_of = [&](uint32_t row) { return table.tree().nodes()[table.rows()[row].site].label; };
  std::mt19937 random(1);
  for (int tries = 0; tries < 8; ++tries) {
    const auto [from, to] =
        std::minmax({grid.kept()[random() % grid.kept().size()], grid.kept()[random() % grid.kept().size()]});
    if (cuts.seq_at(from) == cuts.seq_at(to)) continue;
    Sums found;
    for (const Cohort& cohort : cohorts.sorted()) {
      if (cohort.born <= from || cohort.born > to) continue;
      found[{Cost::bytes, site_of(cohort.row)}] += cohort.amount.bytes;
      found[{Cost::calls, site_of(cohort.row)}] += cohort.amount.blocks;
      found[{Cost::held, site_of(cohort.row)}] += cohort.died > to ? cohort.amount.bytes : 0;
    }
    std::erase_if(found, [](const auto& entry) { return entry.second == 0; });
    CostAccumulator window;
    analysis.replay_again(image, {&window}, {.first_seq = cuts.seq_at(from) + 1, .last_seq = cuts.seq_at(to)});
    const Profile of_window = window.take();
    Sums expected;
    for (const Cost cost : {Cost::bytes, Cost::calls, Cost::held}) {
      for (const Charge& charge : charges(of_window, cost))
        expected[{cost, site_of(rows.by_stack_and_thread.at({charge.stack, 0}))}] += charge.value;
    }
    EXPECT_EQ(found, expected) << from << ".." << to;

    // The heap's highest point up to a moment is one of those that are kept.
    CostAccumulator start;
    analysis.replay_again(image, {&start}, {.last_seq = cuts.seq_at(to)});
    uint64_t highest = 0;
    for (const MomentGrid::Index moment : grid.kept())
      highest = std::max(highest, moment <= to ? grid.points()[moment].heap_bytes : 0);
    if (!grid.points()[to].is_peak) EXPECT_EQ(highest, start.take().totals[Cost::peak]) << to;
  }
}

INSTANTIATE_TEST_SUITE_P(Limits, StackModel, testing::Values(1'000'000, 400, 1));

}  // namespace
}  // namespace tinyprof::analyzer
