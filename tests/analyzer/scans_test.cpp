// The costs `lost` and `reachable`, and the reports `leaks` and `retainers`, on scans that are written by hand.
#include "tests/analyzer/analyzer_fixture.h"
#include "tests/analyzer/scan_text.h"

namespace tinyprof::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;

class Scans : public AnalyzerTest {
 protected:
  json total(const std::string& arguments) { return rows("top l.jsonl " + arguments, "top").at(0)["total"]; }

  // "DEPTH NAME BYTES" for each.
  std::vector<std::string> retainers(const std::string& flags = "") {
    std::vector<std::string> found;
    for (const json& row : rows("retainers l.jsonl " + flags, "retainer")) {
      found.push_back(row["depth"].dump() + " " + row["name"].get<std::string>() + " " + row["bytes"].dump());
    }
    return found;
  }

  static std::string retainer_scan(int number, const std::string& cause) {
    return scan(number, cause, "", R"(,"with_retainers":true,"reachable_blocks":1)");
  }
};

TEST_F(Scans, LostAndReachableDivideTheLiveHeapUnderEveryFilter) {
  given(own_ledger(lost_document()));
  EXPECT_THAT(overview(), HasFields(R"({"lost_bytes":4879,"reachable_bytes":5000,"leaked_bytes":9879})"));
  EXPECT_EQ(folded("lost"), "main;four 70\nmain;three 4009\nmain;two 800\n");
  EXPECT_EQ(folded("reachable"), "main;one 5000\n");
  EXPECT_EQ(total("--by lost --block-size 900.."), 4000);
  EXPECT_EQ(total("--by reachable --block-size ..4999"), 0);
  EXPECT_EQ(total("--by lost --since late"), 3079);
  EXPECT_EQ(total("--by lost --until late"), 1800);
  EXPECT_THAT(rows("top l.jsonl --by lost --group thread --top 2", "top_site"),
              ElementsAre(HasFields(R"({"thread":8,"value":3000})"), HasFields(R"({"thread":7,"value":1000})")));
}

TEST_F(Scans, LeaksAreGroupedUnderTheirHeads) {
  given(own_ledger(lost_document()));
  EXPECT_EQ(text("leaks l.jsonl"),
            "lost: 4.8 KiB in 5 blocks; still reachable: 4.9 KiB in 1 block\n"
            "800 B lost in two (bench.c:20), and 4.0 KiB through it\n"
            "    1 block (class Document), under main (bench.c:90)\n"
            "    through it: 3.9 KiB in 2 blocks from three (bench.c:30)\n"
            "    through it: 70 B in 1 block from four (bench.c:40)\n"
            "9 B lost in three (bench.c:30)\n"
            "    1 block, under main (bench.c:90)\n"
            "Next: tinyprof-analyze top l.jsonl --by lost --match two --depth 6\n");
  EXPECT_THAT(json_lines(text("leaks l.jsonl --format jsonl")).at(0),
              HasFields(R"({"kind":"leaks","lost_bytes":4879,"lost_blocks":5,"indirect_bytes":4070,)"
                        R"("reachable_bytes":5000})"));
  EXPECT_THAT(rows("leaks l.jsonl --top 1", "leak_site"),
              ElementsAre(HasFields(R"({"function":"two","file":"/src/bench.c","line":20,"direct_bytes":800,)"
                                    R"("indirect_bytes":4070,"classes":["Document"]})")));
  EXPECT_THAT(text("leaks l.jsonl --top 1"), HasSubstr("9 B lost in or through 1 more site"));
  // A head that the filter leaves out still names its structure.
  EXPECT_THAT(rows("leaks l.jsonl --block-size 900..", "leak_site"),
              ElementsAre(HasFields(R"({"function":"two","direct_bytes":0,"indirect_bytes":4000})")));
  EXPECT_THAT(rows("leaks l.jsonl --alloc-fn two", "leak_site").at(0), HasFields(R"({"function":"main"})"));
}

TEST_F(Scans, TheOverviewLeadsWithLostAndNamesTheHead) {
  given(own_ledger(lost_document()));
  EXPECT_THAT(text("l.jsonl"), AllOf(HasSubstr(")\n  lost    4.8 KiB in 5 blocks; 4.9 KiB is still reachable\n"),
                                     testing::ContainsRegex("lost through it[^\n]*\n +4.8 KiB 100%  two "),
                                     testing::EndsWith("Next: tinyprof-analyze leaks l.jsonl\n")));
}

TEST_F(Scans, UnjoinedThreadsHaveALineAndAreNotLost) {
  given(own_ledger(
      {block(1, 4, 272), block(2, 4, 272),
       scan(1, "exit", "", R"(,"unjoined":[{"stack":4,"bytes":544,"blocks":2}],"unjoined_stack_bytes":16777216)")}));
  EXPECT_THAT(text("leaks l.jsonl"),
              AllOf(StartsWith("lost: 0 B"), HasSubstr("2 threads ended without being joined, keeping 16.0 MiB"),
                    HasSubstr("started in four (bench.c:40)")));
  sandbox.write("s", "leak:four\n");
  EXPECT_EQ(rows("leaks l.jsonl --suppressions s", "leaks").at(0)["unjoined_threads"], 0);
}

TEST_F(Scans, AMomentTakesTheNearestScanAndSaysWhich) {
  given(
      own_ledger({block(1, 1, 1, "time_ns=1000"), lost_block(1, 1, "time_ns=1000"), scan(1, "request", "time_ns=1000"),
                  block(2, 2, 20, "time_ns=4000"), mark("m", "time_ns=4000"), lost_block(2, 2, "time_ns=5000"),
                  scan(2, "request", "time_ns=5000"), block(3, 3, 300, "time_ns=6000"), mark("n", "time_ns=6000"),
                  lost_block(3, 3, "time_ns=9000"), scan(3, "request", "time_ns=9000")}));
  EXPECT_EQ(total("--by lost"), 300);
  EXPECT_EQ(total("--by lost --at exit"), 300);
  EXPECT_EQ(total("--by lost --at 2us"), 1);
  EXPECT_EQ(total("--by lost --at m"), 20);
  EXPECT_EQ(total("--by lost --at n"), 20);
  EXPECT_EQ(total("--by lost --at peak"), 20);
  EXPECT_EQ(total("--by reachable --at m"), 1);
  EXPECT_THAT(text("l.jsonl"), HasSubstr("Measured at scan 3 of 3, on request at 9.0 us."));
  EXPECT_THAT(text("leaks l.jsonl --at m"),
              HasSubstr("scan 2 of 3, on request at 5.0 us: the nearest to the mark \"m\"."));
  EXPECT_THAT(analyze("export l.jsonl --to folded --cost lost --at 1us -o -").err, HasSubstr("scan 1 of 3"));
  expect_refusal("leaks l.jsonl --at nowhere", "l.jsonl: UnknownMark");
}

TEST_F(Scans, WithNoScanLostIsUnknownAndEachReportSaysWhy) {
  Lines killed = own_ledger({block(1, 1, 8)});
  Lines cut = killed;
  cut.resize(cut.size() - 2);
  killed.end()[-2] = note("end", R"({"how":"exit","exit_code":0,"not_scanned":"it was \u001b[31mbusy"})");
  for (const auto& [lines, why] : {std::pair(killed, "it was \\x1b[31mbusy"), std::pair(cut, "was cut short"),
                                   std::pair(own_ledger({block(1, 1, 8)}), "before tinyprof had scans"),
                                   std::pair(foreign_ledger({block(1, 1, 8)}), "another tool")}) {
    given(lines);
    EXPECT_THAT(overview(), HasFields(R"({"lost_bytes":null,"reachable_bytes":null})"));
    EXPECT_THAT(text("l.jsonl"), AllOf(HasSubstr("  lost    unknown"), HasSubstr(why)));
    for (const char* report : {"top --by lost", "top --by reachable", "leaks", "retainers", "diff --by lost l.jsonl",
                               "export --to folded --cost lost -o -", "export --to pprof --cost lost -o p"}) {
      const Outcome outcome = analyze(report + std::string(" l.jsonl"));
      EXPECT_EQ(outcome.status, 2) << report;
      EXPECT_THAT(outcome.err, AllOf(HasSubstr("NotScanned"), HasSubstr(why), HasSubstr("--control"))) << report;
    }
    const Outcome checked = analyze("check l.jsonl --max-lost 1GiB");
    EXPECT_EQ(checked.status, 1);
    EXPECT_THAT(checked.out, HasSubstr(why));
  }
}

TEST_F(Scans, ABaselineComparesLostOnlyIfBothSidesKnowIt) {
  given(own_ledger(lost_document()));
  Lines events = lost_document();
  events.resize(7);
  write_ledger(sandbox, "old.jsonl", own_ledger(events));
  write_ledger(sandbox, "clean.jsonl", own_ledger(events + Lines{scan(1, "exit")}));

  const Outcome grown = analyze("check l.jsonl --baseline clean.jsonl");
  EXPECT_EQ(grown.status, 1);
  EXPECT_THAT(grown.out, HasSubstr("FAIL  lost is 4.8 KiB, and was 0 B"));
  EXPECT_THAT(text("check l.jsonl --baseline old.jsonl"),
              HasSubstr("lost is not checked, as the baseline has no scan"));
  EXPECT_EQ(rows("check old.jsonl --baseline l.jsonl", "check_skipped").at(0)["recording"], "recording");
  EXPECT_EQ(analyze("check l.jsonl --baseline old.jsonl --by lost").status, 1);
  EXPECT_EQ(analyze("check l.jsonl --max-lost 4879").status, 0);
  EXPECT_EQ(analyze("check l.jsonl --max-lost 4878").status, 1);
  EXPECT_THAT(rows("diff clean.jsonl l.jsonl", "diff").at(0), HasFields(R"({"lost_before":0,"lost_delta":4879})"));
  EXPECT_THAT(rows("diff old.jsonl l.jsonl", "diff").at(0), HasFields(R"({"lost_before":null,"lost_delta":null})"));
  EXPECT_THAT(text("diff old.jsonl l.jsonl"), HasSubstr("before: lost is unknown"));
}

TEST_F(Scans, ARecordingOfTheFirstReleaseStillPassesAsABaseline) {
  const std::string old = "\"$FIXTURES/formats/v1/recording\"";
  EXPECT_EQ(overview(old)["lost_bytes"], nullptr);
  EXPECT_THAT(text("check " + old + " --baseline " + old), HasSubstr("lost is not checked"));
  EXPECT_EQ(analyze("check " + old + " --max-lost 1GiB").status, 1);
}

TEST_F(Scans, ALostBlockThatIsNotLiveMakesTheLedgerInvalid) {
  given(own_ledger({block(1, 1, 8), lost_block(2, 1), scan(1, "exit")}));
  const Outcome outcome = analyze("validate l.jsonl");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr("allocation 2 as lost, which is no live block"));
}

TEST_F(Scans, RetainersAreMergedBySiteAndFoldedIntoTheirAncestors) {
  // Stack 5 has the site of stack 2.
  given(own_ledger(
      Lines{stack_line(5, "102,102,104,200"), block(1, 1, 8), retainer_scan(1, "exit")} +
      scan_names(1, R"({"types":["Node"],"roots":[{"kind":"thread","name":"thread \u001b"},)"
                    R"({"kind":"variable","name":"cache","file":"/src/cache.c","line":12}],"retainers":[)"
                    R"({"root":0,"stack":1,"bytes":5,"blocks":1},{"root":1,"stack":2,"type":1,"bytes":10,"blocks":1},)"
                    R"({"root":1,"stack":5,"bytes":20,"blocks":2},)"
                    R"({"root":1,"parent":2,"stack":3,"bytes":100,"blocks":1},)"
                    R"({"root":1,"parent":3,"stack":2,"bytes":40,"blocks":4},)"
                    R"({"root":1,"parent":4,"stack":4,"bytes":700,"blocks":1}]})")));
  EXPECT_THAT(retainers(),
              ElementsAre("0 cache 870", "1 two 870", "2 four 700", "2 three 100", "0 thread \x1b 5", "1 one 5"));
  EXPECT_THAT(text("retainers l.jsonl --top 3"),
              HasSubstr("  870 B  99%  cache (cache.c:12)\n"
                        "  870 B  99%    7 blocks (class Node) from two (bench.c:20), 70 B of their own\n"
                        "  700 B  80%      1 block from four (bench.c:40)\n"
                        "  105 B  12%  in 3 smaller rows"));
  EXPECT_THAT(text("retainers l.jsonl"), HasSubstr("thread \\x1b"));
}

TEST_F(Scans, RetainersComeFromTheLatestScanThatHasThem) {
  const Lines names = scan_names(1, R"({"roots":[{"name":"v"}],"retainers":[{"stack":1,"bytes":8,"blocks":1}]})");
  // The names of the second are not written yet.
  given(own_ledger(Lines{block(1, 1, 8), retainer_scan(1, "request"), retainer_scan(2, "request")} + names +
                   Lines{scan(3, "exit")}));
  EXPECT_THAT(retainers(), ElementsAre("0 v 8", "1 one 8"));
  EXPECT_THAT(text("retainers l.jsonl"), AllOf(HasSubstr("scan 1 of 3"), HasSubstr("the latest with retainers")));

  given(own_ledger(lost_document()));
  expect_refusal("retainers l.jsonl", "l.jsonl: NoRetainers");
  EXPECT_THAT(analyze("retainers l.jsonl").err, AllOf(HasSubstr("--scan retainers"), HasSubstr("--control")));
}

TEST_F(Scans, ADeepTreeOfRetainersNeedsNoDeepStack) {
  constexpr int depth = 20'000;
  Lines lines{retainer_scan(1, "exit"), note("scan_names", R"({"roots":[{"name":"v"}]})")};
  for (int node = 0; node < depth; ++node) {
    lines.push_back(stack_line(5 + node, fmt::format("{0},{0},200", 1000 + node)));
    lines.push_back(
        note("scan_names", fmt::format(R"({{"retainers":[{{"parent":{},"stack":{},"bytes":1,"blocks":1}}]}})",
                                       node == 0 ? "null" : std::to_string(node - 1), 5 + node)));
  }
  given(own_ledger(lines + scan_names(1, "{}")));
  EXPECT_THAT(sandbox.must("ulimit -s 256; tinyprof-analyze retainers l.jsonl --format jsonl | tail -3"),
              HasSubstr(R"("depth":20000,)"));
}

}  // namespace
}  // namespace tinyprof::test
