// Peaks of trees and of sampled runs, filters, and what the first screen says. The programs are in fixtures/figures.
#include <fmt/core.h>

#include <cmath>

#include "tests/support/analyzing.h"

namespace tinyprof {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

constexpr uint64_t mib = 1 << 20;

class Figures : public test::Analyzing {
 protected:
  // The command after `Next:`, which must work.
  [[nodiscard]] std::string next_of(const std::string& report) const {
    const std::string out = analyze(report).out;
    const size_t start = out.rfind("Next: ");
    if (start == std::string::npos) return "";
    std::string command = out.substr(start + 6, out.find('\n', start) - start - 6);
    EXPECT_NE(box.must(command), "");
    return command;
  }
};

TEST_F(Figures, ThePeakOfATreeIsTheHighestSumAtOneMoment) {
  build("workers");
  for (const auto& [how, at_once] : {std::pair("apart", 1), std::pair("together", 4), std::pair("killed", 1)}) {
    SCOPED_TRACE(how);
    record_as("r", fmt::format("./workers {} 20", how));
    const json figures = overview("r");
    EXPECT_EQ(figures["peak_bytes"], 20 * mib * at_once);
    EXPECT_EQ(figures["largest_peak_bytes"], 20 * mib);
    EXPECT_NEAR(figures["peak_rss_bytes"], (at_once * 20 + 2) * mib, 3 * mib);
    EXPECT_THAT(values("top r --by peak"), ElementsAre(Pair("work", 20 * mib * at_once)));
  }
  EXPECT_EQ(rows("processes r", "process").back()["signal"], 9);
}

TEST_F(Figures, ReportsOfATreeLeadWithOneImageAndProcessPicksOthers) {
  build("ends");
  build("wrapped");
  record_as("r", "sh -c './wrapped; ./ends 0 30; true'");
  const json lead = rows("overview r", "overview_process").at(0);
  EXPECT_EQ(lead["argv"][0], "./ends");
  EXPECT_EQ(rows("resident r", "resident").at(0)["pid"], lead["pid"]);
  EXPECT_THAT(analyze("roots r").err, HasSubstr("./ends is far larger; --pid " + lead["pid"].dump()));
  EXPECT_EQ(analyze("roots r --pid " + lead["pid"].dump()).err, "");

  EXPECT_THAT(values("top r --by leaked --process '^./wrapped'"), ElementsAre(Pair("obtain", 321'000)));
  EXPECT_EQ(analyze("check r --max-peak 321000 --process '^./wrapped'").status, 0);
  expect_refusal("top r --process absent", "UnknownProcess");
}

// The old formula is that of a sum, which the peak's may exceed by half.
TEST_F(Figures, TheSampledPeakHoldsTheTruthInItsInterval) {
  constexpr double interval = 512 << 10;
  build("turnover", "-O2");
  for (const auto& [shape, truth] : {std::pair("steady", 1e7), std::pair("spike", 4e7)}) {
    int held = 0;
    for (int seed = 1; seed <= 20; ++seed) {
      box.must(fmt::format("TINYPROF_SAMPLE_SEED={} tinyprof-run --force --preload --sample 512K -o r -- ./turnover {}",
                           seed, shape));
      const json figures = overview("r");
      const double peak = figures["peak_bytes"];
      const double error = figures["peak_relative_error"];
      held += std::abs(peak - truth) <= error * peak ? 1 : 0;
      EXPECT_LE(error, 1.5 * 1.96 * std::sqrt(interval / peak));
    }
    EXPECT_GE(held, 17) << shape;
  }
}

TEST_F(Figures, EveryCostWorksInEveryReportAndExport) {
  box.must("c++ -g -pthread \"$FIXTURES/names/shop.cpp\" -o shop");
  record_as("r", "./shop");
  for (const std::string cost : {"peak", "leaked", "held", "net", "calls", "bytes", "temporary", "mappings", "mapped",
                                 "growth", "pinned", "resident"}) {
    SCOPED_TRACE(cost);
    const json total = rows("top r --by " + cost, "top").at(0)["total"];
    EXPECT_EQ(rows("diff r r --by " + cost, "diff").at(0)[cost + "_after"], total);
    EXPECT_EQ(rows("check r --baseline r --by " + cost, "check_baseline").at(0)["actual"], total);
    EXPECT_EQ(box.must(fmt::format("tinyprof-analyze export r --to folded --cost {} -o - | "
                                   "awk '{{ sum += $NF }} END {{ printf \"%d\", sum }}'",
                                   cost)),
              total.dump());
    EXPECT_EQ(box.must(fmt::format("tinyprof-analyze export r --to pprof --cost {} -o p && go tool pprof -raw p | "
                                   "awk '/^ *[0-9]+: [0-9 ]+$/ {{ sum += $1 }} END {{ printf \"%d\", sum }}'",
                                   cost)),
              total.dump());
  }
}

TEST_F(Figures, ResidentChargesTouchedPagesToTheirBlockOrMapping) {
  build("mapper");
  record_as("r", "./mapper 20");
  EXPECT_THAT(values("top r --by resident --top 1"), ElementsAre(Pair("map_table", 20 * mib)));
}

TEST_F(Figures, AFlagWorksOrIsRefused) {
  build("wrapped");
  record_as("r", "./wrapped");
  box.write("known", "leak:load_rows\n");
  const auto total = [&](const std::string& flags) { return rows("top r " + flags, "top").at(0)["total"]; };
  EXPECT_EQ(total("--by held --suppressions known"), 21'000);
  EXPECT_EQ(total("--by bytes --block-size 1000..20000"), 21'000);
  EXPECT_EQ(total("--by peak --block-size 1001.."), 320'000);
  EXPECT_EQ(total("--by calls --block-size ..19999"), 1);
  EXPECT_THAT(analyze("export r --to folded --cost leaked --suppressions known -o -").out,
              AllOf(HasSubstr("load_index;obtain 20000\n"), Not(HasSubstr("load_rows"))));
  EXPECT_THAT(
      box.must("tinyprof-analyze export r --to pprof --suppressions known -o p && go tool pprof -top -unit=B p"),
      HasSubstr("of 21000B total"));

  expect_refusal("top r --by calls --suppressions known", "--suppressions goes only with");
  expect_refusal("top r --by calls --at exit", "--at goes with");
  expect_refusal("top r --block-size 9..1", "--block-size");
  expect_refusal("resident r --suppressions known", "--suppressions");
  expect_refusal("export r --to html --cost calls -o page", "--cost");
  expect_refusal("export r --to folded --compression none -o -", "--compression");
  expect_refusal("check r --max-peak 1G --by calls", "--by needs --baseline");
}

TEST_F(Figures, NextLeadsToTheLargestFinding) {
  for (const char* name : {"mapper", "wrapped", "workers", "turnover"}) build(name);
  record_as("r", "./mapper 64");
  EXPECT_THAT(next_of("r"), HasSubstr(" resident r"));
  record_as("r", "./wrapped");
  EXPECT_THAT(next_of("r"), HasSubstr(" leaks r"));
  record_as("r", "./wrapped", "--preload --scan off");
  EXPECT_THAT(next_of("r"), HasSubstr("--by leaked"));
  record_as("r", "./turnover spike");
  EXPECT_THAT(next_of("r"), HasSubstr("--by peak"));
  record_as("r", "sleep 0.3", "");
  EXPECT_THAT(next_of("r"), HasSubstr(" resident r"));
}

TEST_F(Figures, AHeapThatWasNotSeenIsNotRanked) {
  build("ends", "-static");
  record_as("r", "sh -c './ends hang 64; true'", "--preload --timeout 1s");
  EXPECT_THAT(analyze("r").out, AllOf(ContainsRegex("Up to (9[0-9]|100)% of RSS"), Not(HasSubstr("Top sites"))));
  EXPECT_THAT(next_of("r"), HasSubstr(" resident r"));
}

TEST_F(Figures, StacksThatWereCutShortAreGivenTheirShare) {
  build("wrapped", "-g -DDEPTH=2000");
  record_as("r", "./wrapped");
  EXPECT_EQ(rows("top r", "top").at(0)["cut_short"], 300'000);
  for (const char* report : {"r", "top r"}) EXPECT_THAT(analyze(report).out, ContainsRegex("93% of .* cut short"));
}

TEST_F(Figures, InAStrippedProgramAWrapperOfEverySiteIsPassedOver) {
  build("wrapped", "-no-pie");
  box.must("strip -o stripped wrapped");
  record_as("r", "./stripped");
  std::vector<std::pair<std::string, uint64_t>> sites = values("top r");
  for (auto& [name, value] : sites) {
    name = box.must("addr2line -f -e wrapped " + name.substr(name.find('+') + 1) + " | head -n 1");
  }
  EXPECT_THAT(sites,
              ElementsAre(Pair("load_rows\n", 300'000), Pair("load_index\n", 20'000), Pair("load_names\n", 1000)));
}

TEST_F(Figures, ALongNameIsCutInTheMiddle) {
  const std::string scope(150, 'n');
  box.write("long.cpp",
            "namespace " + scope + " { void* fill() { return new int; } }\nint main() { " + scope + "::fill(); }");
  box.must("c++ -g long.cpp -o " + scope + "_long && strip -o " + scope + "_bare " + scope + "_long");
  record_as("named", "./*_long");
  record_as("bare", "./*_bare");
  EXPECT_THAT(analyze("top named --by leaked").out, ContainsRegex(" n{6,40}\\.\\.\\.n*::fill"));
  EXPECT_THAT(analyze("top bare --by leaked").out, ContainsRegex(" n{6,40}\\.\\.\\.n*_bare\\+0x[0-9a-f]+\n"));
}

TEST_F(Figures, RootsIsATreeOnATerminalAndRowsInAPipe) {
  box.must("c++ -g \"$FIXTURES/figures/growing.cpp\" -o growing");
  record_as("r", "./growing");
  const std::string tree = analyze("roots r --format tree").out;
  EXPECT_THAT(
      tree,
      HasSubstr("load_rows()  growing.cpp:5\n    40 new[], 40.0 MiB -> 40 malloc, 40.0 MiB -> 40 mmap, 40.2 MiB\n"));
  EXPECT_THAT(box.must("NO_COLOR=1 script -qec 'tinyprof-analyze roots r' /dev/null | tr -d '\\r'"), tree);
  EXPECT_THAT(analyze("roots r").out, AllOf(HasSubstr("root_requested_bytes="), Not(HasSubstr(" -> "))));
}

}  // namespace
}  // namespace tinyprof
