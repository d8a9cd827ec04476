// The forms of a moment, the cost `net` between two of them, and sums of several recordings.
#include <fmt/format.h>

#include "shared/ledger/model/receipt.h"
#include "tests/analyzer/analyzer_fixture.h"

namespace tinyprof::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Pair;

constexpr uint64_t one_second = 1'000'000'000;
constexpr uint64_t one_hour = 3600 * one_second;

// The events of one image, with ids filled in. Stacks 1 to 4 are the functions one to four.
class Story {
 public:
  Story& at(uint64_t time_ns) { return now_ = time_ns, *this; }
  // Blocks are numbered from 1.
  Story& allocate(int stack, uint64_t len) {
    sizes_.push_back(len);
    return operation(fmt::format("alloc len={} allocation_id={} stack_id={}", len, sizes_.size(), stack));
  }
  Story& release(size_t block) {
    return operation(fmt::format("free len={} allocation_id={} stack_id=4", sizes_.at(block - 1), block));
  }
  Story& set_mark(const std::string& name) {
    return events_.push_back(mark(name, fmt::format("time_ns={}", now_))), *this;
  }

  // The image exits now.
  [[nodiscard]] Lines lines(const ImageFacts& facts = {}) const {
    Lines lines = own_ledger(events_, facts);
    lines.resize(lines.size() - 2);
    const std::string time = fmt::format("time_ns={}", now_);
    return lines + Lines{note("end", R"({"how":"exit","exit_code":0})", time), "trace.stop " + time};
  }

 private:
  Story& operation(const std::string& text) {
    events_.push_back(fmt::format("{} time_ns={} operation_id={}", text, now_, ++operations_));
    return *this;
  }

  Lines events_;
  std::vector<uint64_t> sizes_;
  uint64_t now_ = 0;
  uint64_t operations_ = 0;
};

class MomentsTest : public AnalyzerTest {
 protected:
  using Values = std::vector<std::pair<std::string, int64_t>>;

  int64_t total(const std::string& arguments) { return rows("top " + arguments, "top").at(0)["total"]; }
  Values sites(const std::string& arguments) {
    Values values;
    for (const json& row : rows("top " + arguments, "top_site")) values.emplace_back(row["function"], row["value"]);
    return values;
  }

  // The heap has n bytes in the nth hour of a run of `hours`.
  void given_hours(uint64_t hours, uint64_t start_unix_seconds) {
    Story story;
    for (uint64_t hour = 0; hour < hours; ++hour) story.at(hour * one_hour + one_second).allocate(1, 1);
    given(story.at(hours * one_hour).lines({.run_start_unix_ns = start_unix_seconds * one_second}));
  }
  Outcome held_in_zone(const std::string& zone, const std::string& moment) {
    return sandbox.run(fmt::format("TZ='{}' tinyprof-analyze export l.jsonl --to folded -o - --at '{}'", zone, moment));
  }

  // `one` is steady, `two` grows, `three` shrinks and `four` replaces its block. All is freed at the exit.
  static Story server(uint64_t growth = 500) {
    Story story;
    story.at(1 * one_second).allocate(1, 100'000).allocate(3, 70).allocate(4, 9).set_mark("warm");
    story.at(2 * one_second).allocate(2, growth).release(2).release(3).allocate(4, 9);
    story.at(3 * one_second).set_mark("later");
    story.at(4 * one_second).release(1).release(4).release(5);
    return story;
  }

  void given_tree(const std::vector<Story>& images, ledger::EndKind ending = ledger::EndKind::exit) {
    sandbox.must("mkdir -p run");
    Receipt receipt;
    receipt.status = Receipt::Status::exited;
    receipt.heap_recorded = true;
    receipt.pid = 100;
    for (const Story& story : images) {
      const int index = static_cast<int>(receipt.processes.size());
      Receipt::Process& process = receipt.processes.emplace_back();
      process.image = index + 1;
      process.pid = 100 + index;
      process.ended = ending;
      process.ledger = fmt::format("{}.{}.ledger", process.pid, process.image);
      write_ledger(sandbox, "run/" + *process.ledger, story.lines({.image = index + 1, .pid = process.pid}));
    }
    sandbox.write("run/run.json", text_of(receipt));
  }
};

constexpr uint64_t noon_of_2027_03_01 = 1'803'902'400;  // date -u -d 2027-03-01T12:00 +%s

TEST_F(MomentsTest, TimesCountFromTheStartOrBackFromTheEnd) {
  given_hours(60, 0);
  EXPECT_EQ(total("l.jsonl --at 90s"), 1);
  EXPECT_EQ(total("l.jsonl --at 1h30m"), 2);
  EXPECT_EQ(total("l.jsonl --at '2d 30m'"), 49);
  EXPECT_EQ(total("l.jsonl --at -90m"), 59);
  EXPECT_EQ(total("l.jsonl --by calls --since=-10h --until -2h"), 8);
  EXPECT_EQ(root_totals("l.jsonl --since -3h")["roots"], 3);
  EXPECT_EQ(total("l.jsonl --by calls --until exit"), 60);
  EXPECT_EQ(total("l.jsonl --by calls --since exit"), 0);
  expect_refusal("top l.jsonl --at 3d", "l.jsonl: InvalidTimeWindow: --at 72h 00m is after the end");
  expect_refusal("l.jsonl --since=-3d", "l.jsonl: InvalidTimeWindow: --since -3d is before the start");
  expect_refusal("l.jsonl --since=-1h --until=-2h", "InvalidTimeWindow");
  expect_refusal("l.jsonl --until 12:00",
                 "l.jsonl: InvalidTimeWindow: --until 12:00 is a time of day, and the recording does not say");
  for (const char* flags : {"--since=-1h", "--until peak", "--by net --since 1h"})
    EXPECT_THAT(sandbox.run(std::string("cat l.jsonl | tinyprof-analyze top - ") + flags).err,
                HasSubstr("a pipe does not allow"));
}

TEST_F(MomentsTest, ATimeOfDayIsLocalUnlessItHasAZoneAndMayBeAfterMidnight) {
  given_hours(20, noon_of_2027_03_01);
  for (const auto& [zone, moment, held] : {std::tuple("UTC0", "14:05", 3),
                                           {"UTC0", "14:00:00.5", 2},
                                           {"UTC0", "14:00:01", 3},
                                           {"UTC0", "01:30", 14},
                                           {"IST-5:30", "19:35", 3},
                                           {"IST-5:30", "2027-03-01 19:35", 3},
                                           {"IST-5:30", "2027-03-01T14:05:00Z", 3},
                                           {"IST-5:30", "2027-03-01T09:05-05:00", 3},
                                           {"UTC0", "2027-03-02", 12}}) {
    EXPECT_EQ(held_in_zone(zone, moment).out, fmt::format("main;one {}\n", held)) << zone << " " << moment;
  }
  EXPECT_THAT(held_in_zone("UTC0", "09:00").err,
              HasSubstr("lasts from 2027-03-01T12:00:00+0000 to 2027-03-02T08:00:00+0000"));
  EXPECT_THAT(held_in_zone("UTC0", "9999-01-01").err, HasSubstr("is not in the recording"));
  EXPECT_THAT(held_in_zone("UTC0", "2027-02-29T14:00").err, HasSubstr("UnknownMarkWindow"));
}

TEST_F(MomentsTest, ATimeOfDayThatCameTwiceIsRefused) {
  given_hours(30, noon_of_2027_03_01);
  EXPECT_THAT(held_in_zone("UTC0", "14:05").err, AllOf(HasSubstr("ambiguous"), HasSubstr("2027-03-02T14:05:00+0000")));
  EXPECT_EQ(held_in_zone("UTC0", "2027-03-02T14:05:00+0000").out, "main;one 27\n");
  given_hours(20, noon_of_2027_03_01);
  // In this zone the clocks go back on March 1, from 16:00 to 15:00.
  EXPECT_THAT(held_in_zone("AAA0BBB,J1,J60/16", "15:30").err,
              AllOf(HasSubstr("15:30:00+0100"), HasSubstr("15:30:00+0000")));
}

TEST_F(MomentsTest, ThePeakIsExactThoughItsBlockIsFreedAtTheSameTime) {
  const Story spike = Story().at(10).allocate(1, 5).at(20).allocate(2, 700).release(2).allocate(3, 1).at(90);
  given(spike.lines());
  EXPECT_EQ(total("l.jsonl --by held --until peak"), 705);
  EXPECT_THAT(sites("l.jsonl --by calls --since peak"), ElementsAre(Pair("three", 1)));
  EXPECT_THAT(sites("l.jsonl --by net --since peak"), ElementsAre(Pair("three", 1), Pair("two", -700)));
  given_tree({Story().at(5).allocate(4, 30).at(50).allocate(4, 40).at(99), spike});
  EXPECT_EQ(total("run --by net --until peak"), 735);
}

TEST_F(MomentsTest, AMarkMayHaveTheNameOfAnotherForm) {
  given(Story()
            .at(1)
            .allocate(1, 1)
            .set_mark("peak")
            .allocate(1, 2)
            .set_mark("exit")
            .allocate(1, 4)
            .set_mark("14:05")
            .allocate(1, 8)
            .set_mark("-1s")
            .allocate(1, 16)
            .lines());
  EXPECT_EQ(total("l.jsonl --by bytes --since peak --until exit"), 2);
  EXPECT_EQ(total("l.jsonl --by bytes --since mark:14:05 --until mark:-1s"), 8);
  EXPECT_EQ(total("l.jsonl --at peak"), 31);
  EXPECT_EQ(total("l.jsonl --at mark:peak"), 1);
}

TEST_F(MomentsTest, NetListsWhatGrewAndThenWhatShrank) {
  given(server().lines());
  for (const std::string window : {"--since warm --until later", "--since 1s --at 3s", "--since=-2500ms --until later",
                                   "--since warm --until later --histogram"})
    EXPECT_THAT(sites("l.jsonl --by net " + window), ElementsAre(Pair("two", 500), Pair("three", -70))) << window;
  const std::string top = "top l.jsonl --by net --since warm --until later";
  EXPECT_THAT(
      rows(top, "top").at(0),
      HasFields(R"({"total":430,"held_before":100079,"held_after":100509,"grown":500,"shrunk":-70,"sites":2})"));
  EXPECT_THAT(text(top + " --top 1"), AllOf(StartsWith("net: +430 B"), HasSubstr("-70 B  100%  -1 block  three")));
  EXPECT_EQ(folded("net", "l.jsonl --since warm --until later"), "main;three -70\nmain;two 500\n");
  EXPECT_EQ(total("l.jsonl --by net --since warm"), -100079);
  EXPECT_EQ(total("l.jsonl --by net --since warm --until later --block-size ..100"), -70);
  sandbox.write("rules", "leak:three\n");
  EXPECT_EQ(total("l.jsonl --by net --since warm --until later --suppressions rules"), 500);
  EXPECT_THAT(text("top l.jsonl --by net"), HasSubstr("Next: tinyprof-analyze top l.jsonl --by net --until peak\n"));
  expect_refusal("top l.jsonl --by net --since later --until warm", "l.jsonl: UnknownMarkWindow");
  expect_refusal("top l.jsonl --by net --since later --until 1s", "l.jsonl: InvalidTimeWindow");
  expect_refusal("top l.jsonl --by net --since 1h", "l.jsonl: InvalidTimeWindow");
}

TEST_F(MomentsTest, NetOfOneMarkIsFromItsFirstUseToItsSecond) {
  given(Story()
            .at(1)
            .allocate(1, 1)
            .set_mark("tick")
            .allocate(1, 2)
            .set_mark("tick")
            .allocate(1, 4)
            .set_mark("tick")
            .lines());
  EXPECT_EQ(total("l.jsonl --by net --since tick --until tick"), 2);
}

TEST_F(MomentsTest, ProcessesThatEndTakeTheirBlocksAlong) {
  given_tree({Story().at(10).allocate(1, 1).at(30).set_mark("warm").at(60).set_mark("later").at(99),
              Story().at(10).allocate(2, 20).at(20), Story().at(10).allocate(3, 300).at(40),
              Story().at(50).allocate(4, 4000).at(70).allocate(4, 50'000).at(80)});
  for (const std::string window : {"--since 30ns --until 60ns", "--since warm --until later"})
    EXPECT_THAT(sites("run --by net " + window), ElementsAre(Pair("four", 4000), Pair("three", -300))) << window;
  EXPECT_EQ(total("run --at 30ns"), 301);
  EXPECT_EQ(total("run --at 60ns"), 4001);
  EXPECT_THAT(sites("run --by net --since warm"), ElementsAre(Pair("four", 54'000)));
}

TEST_F(MomentsTest, AProcessThatLacksTheMarkCountsAtItsTime) {
  given_tree({Story().at(10).allocate(1, 100).at(50).set_mark("warm").allocate(1, 7).at(90),
              Story().at(20).allocate(2, 2000).at(60).release(1).allocate(2, 30'000).at(90),
              Story().at(20).allocate(3, 400'000).at(30)});
  EXPECT_EQ(total("run --at warm"), 2100);
  expect_refusal("top run --at cold", "run: UnknownMarkWindow");
}

TEST_F(MomentsTest, WhatAFinishedWorkerLeftIsNoGrowthOfAServerThatRunsOn) {
  const Story worker = Story().at(2 * one_second).allocate(2, 300).at(3 * one_second);
  given_tree({Story().at(2 * one_second).allocate(1, 5).at(9 * one_second), worker});
  EXPECT_THAT(text("top run --by net --since 1s"), HasSubstr("300 B of that was left by processes that ended earlier"));
  EXPECT_EQ(total("run --by net --since 1s --until=-1s"), 5);
  given_tree({Story().at(2 * one_second).allocate(1, 5).at(9 * one_second), worker}, ledger::EndKind::detach);
  sandbox.must(R"(sed -i 's/"how":"exit"/"how":"detach"/' run/100.1.ledger)");
  EXPECT_EQ(total("run --by net --since 1s"), 5);
}

TEST_F(MomentsTest, DiffAndCheckCompareNetWithItsSign) {
  write_ledger(sandbox, "less.jsonl", server(20).lines());
  write_ledger(sandbox, "more.jsonl", server(100).lines());
  const std::string net = " --by net --since warm --until later";
  EXPECT_THAT(rows("diff less.jsonl more.jsonl --by calls" + net, "diff").at(0),
              HasFields(R"({"net_before":-50,"net_after":30,"net_delta":80,"calls_before":2})"));
  EXPECT_THAT(rows("diff less.jsonl more.jsonl" + net, "diff_site").at(0),
              HasFields(R"({"function":"two","net_delta":80})"));
  EXPECT_EQ(analyze("check more.jsonl --baseline less.jsonl" + net).status, 1);
  EXPECT_EQ(analyze("check less.jsonl --baseline more.jsonl" + net).status, 0);
  EXPECT_THAT(rows("check less.jsonl --baseline less.jsonl --tolerance 10%" + net, "check_baseline").at(0),
              HasFields(R"({"baseline":-50,"actual":-50,"max":-45,"status":"pass"})"));
}

TEST_F(MomentsTest, SeveralRecordingsAddUpEachAtItsOwnMoments) {
  write_ledger(sandbox, "a", Story().at(10).allocate(1, 100).at(20).release(1).allocate(2, 1).at(30).lines());
  write_ledger(sandbox, "b", Story().at(50).allocate(1, 2000).at(60).release(1).allocate(2, 20).at(70).lines());
  EXPECT_THAT(sites("a b"), ElementsAre(Pair("one", 2100)));
  EXPECT_THAT(text("top a b"),
              AllOf(HasSubstr("each at its own peak"), HasSubstr("Next: tinyprof-analyze top a b --by")));
  EXPECT_THAT(sites("a b --by net --since=-15ns"), ElementsAre(Pair("two", 21), Pair("one", -2100)));
  EXPECT_EQ(folded("leaked", "a b"), "main;two 21\n");
  EXPECT_THAT(rows("diff a --vs a b", "diff").at(0), HasFields(R"({"peak_before":100,"peak_after":2100})"));
  EXPECT_THAT(rows("diff a b --vs b", "diff").at(0), HasFields(R"({"leaked_delta":-1})"));
  EXPECT_THAT(text("export a b --to html -o -"), HasSubstr(R"("peak":2100)"));
  expect_refusal("diff a b a", "InvalidArgument: diff takes BEFORE AFTER or");
  expect_refusal("top a b ./a", "InvalidArgument: a and ./a are the same recording");
  expect_refusal("export a b --to jsonl -o -", "InvalidArgument: --to jsonl copies one ledger");
  expect_refusal("export a b --to folded -o b", "b: FileUnwritable");
  expect_refusal("top b a --at 50ns", "a: InvalidTimeWindow");
}

TEST_F(MomentsTest, EachOfSeveralRecordingsShowsItsCaveats) {
  const Story story = Story().at(10).allocate(1, 1 << 20);
  write_ledger(sandbox, "exact", story.lines());
  write_ledger(sandbox, "sampled", story.lines({.sample_bytes = 64}));
  Lines cut = story.lines();
  cut.pop_back();
  write_ledger(sandbox, "cut", cut);
  const auto has_caveats =
      AllOf(HasSubstr("sampled: sampled: heap figures"), HasSubstr("cut: incomplete: "), Not(HasSubstr("exact: ")));
  EXPECT_THAT(text("top exact sampled cut"), has_caveats);
  EXPECT_THAT(text("diff exact --vs exact sampled cut"), has_caveats);
  for (const std::string format : {"folded", "pprof", "html", "perfetto"})
    EXPECT_THAT(analyze("export exact sampled cut -o out --to " + format).err, has_caveats) << format;
  EXPECT_EQ(rows("top exact sampled cut", "integrity").at(0)["recording"], "cut");
  EXPECT_EQ(rows("top exact sampled cut --group thread", "top_site").size(), 3);  // All have the same ids.
}

}  // namespace
}  // namespace tinyprof::test
