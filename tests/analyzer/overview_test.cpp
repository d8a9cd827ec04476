// The overview and `processes`, on one ledger and on a run's folder; and how reports treat terminals, pipes and text.
#include <fmt/core.h>

#include <algorithm>

#include "shared/ledger/model/receipt.h"
#include "tests/analyzer/analyzer_fixture.h"

namespace tinyprof::test {
namespace {

Lines leaking(uint64_t bytes, int stack = 1) {
  return {fmt::format("alloc len={} allocation_id=1 stack_id={} operation_id=1", bytes, stack)};
}

class Overview : public AnalyzerTest {
 protected:
  // A shell that forks a child, which becomes a compiler.
  void given_a_run() {
    receipt.argv = {"sh"};
    receipt.pid = 100;
    receipt.status = Receipt::Status::exited;
    receipt.heap_recorded = true;
    add_image(10, {.image = 1, .pid = 100, .argv = R"(["sh"])"});
    add_image(1, {.image = 2, .parent_image = 1, .pid = 101, .origin = "fork", .argv = R"(["sh"])"});
    add_image(5000, {.image = 3, .parent_image = 2, .pid = 101, .argv = R"(["cc","a b.c"])"});
    save_receipt();
  }

  void add_image(uint64_t bytes, const ImageFacts& facts) {
    const std::string name = fmt::format("{}.{}.ledger", facts.pid, facts.image);
    sandbox.write("run/" + name, ledger_text(own_ledger(leaking(bytes), facts)));
    Receipt::Process& process = receipt.processes.emplace_back();
    process.image = facts.image;
    process.pid = facts.pid;
    process.ledger = name;
    process.peak_bytes = bytes;
  }

  void save_receipt() { sandbox.write("run/run.json", text_of(receipt)); }

  Receipt receipt;
};

TEST_F(Overview, FitsOneScreenAndNamesEachLine) {
  Lines events;
  for (int id = 1; id <= 4; ++id) {
    events.push_back(fmt::format("alloc len={} allocation_id={} stack_id={} operation_id={}", id * 1024, id, id, id));
  }
  given(own_ledger(events));
  const std::string screen = text("l.jsonl");
  Lines crowded = events;
  for (const std::string cause : {"a", "b", "c", "d", "e", "f", "g", "h"}) {
    crowded.push_back(note("blind_spot", fmt::format(R"({{"cause":"{}"}})", cause)));
  }
  given(own_ledger(crowded));
  EXPECT_EQ(text("l.jsonl | wc -l"), "24\n") << "the lists of sites give way";
  EXPECT_THAT(screen, StartsWith("complete: ./bench"));
  EXPECT_THAT(screen, HasSubstr("10.0 KiB in 4 blocks"));
  EXPECT_THAT(screen, testing::ContainsRegex("4.0 KiB +40% +four +bench.c:40"));
  EXPECT_THAT(screen, HasSubstr("Next: tinyprof-analyze top l.jsonl"));
  EXPECT_LE(std::ranges::count(screen, '\n'), 24);
}

TEST_F(Overview, PlacesASiteThatHasNoNameUnderItsNearestNamedCaller) {
  given(own_ledger({stack_line(5, "7,7,8,101,200"), stack_line(6, "7,7,102,200"),
                    "alloc len=300 allocation_id=1 stack_id=5 operation_id=1",
                    "alloc len=100 allocation_id=2 stack_id=6 operation_id=2",
                    "free len=100 allocation_id=2 stack_id=6 operation_id=3"}));
  EXPECT_THAT(
      text("l.jsonl"),
      HasSubstr("400 B 100%  0x7  75% under one\nTop sites live at the end\n      300 B 100%  0x7  under one\n"));
}

TEST_F(Overview, LeavesOutACallerThatHasLittleOfItsSite) {
  given(
      own_ledger({stack_line(5, "7,101"), stack_line(6, "7,8"), "alloc len=9 allocation_id=1 stack_id=5 operation_id=1",
                  "alloc len=91 allocation_id=2 stack_id=6 operation_id=2"}));
  EXPECT_THAT(text("l.jsonl"),
              HasSubstr("100 B 100%  0x7\nTop sites by calls\n          2 100%  0x7  50% under one\n"));
}

TEST_F(Overview, OfATreeLeadsWithTheProcessThatUsedMost) {
  given_a_run();
  EXPECT_THAT(text("run"), StartsWith("complete: sh (3 process images"));
  EXPECT_THAT(text("run"), testing::ContainsRegex("\\(1 of 3\\)\n +4.9 KiB heap .* pid 101  cc 'a b.c'\n"))
      << "the others have less than 1% of its peak";
  EXPECT_THAT(overview("run"), HasFields(R"({"processes":3,"calls":3,"bytes":5011,"peak_bytes":5000})"));
  EXPECT_EQ(folded("leaked", "run"), "main;one 5011\n");
  EXPECT_THAT(overview("run --pid 100"), HasFields(R"({"processes":1,"bytes":10})"));
  EXPECT_THAT(root_totals("run"), HasFields(R"({"live_bytes":10})")) << "the command's own last image";
  EXPECT_THAT(root_totals("run --pid 101"), HasFields(R"({"live_bytes":5000})"));
  expect_refusal("run --pid 7", "run: UnknownProcess");
}

TEST_F(Overview, ALongCommandLosesItsFolderBeforeItsArguments) {
  given(own_ledger(leaking(8), {.argv = fmt::format(R"(["/{}/cc1","a.c"])", std::string(80, 'x'))}));
  EXPECT_THAT(text("l.jsonl"), StartsWith("complete: cc1 a.c (pid"));
}

TEST_F(Overview, ProcessesShowsTheTree) {
  given_a_run();
  EXPECT_THAT(rows("processes run", "process"),
              testing::ElementsAre(HasFields(R"({"pid":100,"depth":0,"peak_bytes":10,"exit_code":0})"),
                                   HasFields(R"({"pid":101,"depth":1,"origin":"fork"})"),
                                   HasFields(R"({"pid":101,"depth":1,"argv":["cc","a b.c"],"peak_bytes":5000})")));
  EXPECT_THAT(text("processes run"),
              testing::ContainsRegex("101 +4.9 KiB +unknown +4.9 KiB +1 +- +exit 0 +cc 'a b.c'"));
}

TEST_F(Overview, ALedgerBesideItsRunsFolderIsReadAloneAndSaysWhereTheRestIs) {
  given_a_run();
  receipt.processes[0].ledger = "../e.jsonl";
  save_receipt();
  sandbox.must("mv run/100.1.ledger e.jsonl; mv run e.jsonl.d");
  EXPECT_THAT(overview("e.jsonl"), HasFields(R"({"processes":1,"bytes":10})"));
  EXPECT_THAT(analyze("e.jsonl").err, HasSubstr("3 process images. For all of them, name e.jsonl.d"));
  EXPECT_THAT(overview("e.jsonl.d"), HasFields(R"({"integrity":"complete","processes":3,"bytes":5011})"));
  EXPECT_THAT(overview("e.jsonl --pid 101"), HasFields(R"({"processes":2,"bytes":5001})"));
  EXPECT_EQ(rows("processes e.jsonl", "process").size(), 3);
}

TEST_F(Overview, ARunThatIsStillBeingWrittenOpensWithTheLedgersThatItHas) {
  given_a_run();
  receipt.status = Receipt::Status::running;
  receipt.processes.resize(1);
  save_receipt();
  sandbox.must("touch run/102.4.ledger; sed -i '$d' run/101.3.ledger");
  EXPECT_THAT(overview("run"), HasFields(R"({"integrity":"incomplete","processes":4,"peak_bytes":5000})"));
  EXPECT_THAT(text("run"), StartsWith("incomplete: UnfinishedRun"));
  EXPECT_EQ(analyze("validate run").status, 1);
}

TEST_F(Overview, AMissingLedgerOrReceiptMakesARunIncomplete) {
  given_a_run();
  sandbox.must("rm run/101.2.ledger");
  EXPECT_THAT(text("run"), StartsWith("incomplete: MissingLedger"));
  sandbox.must("rm run/run.json");
  EXPECT_THAT(overview("run"), HasFields(R"({"integrity":"incomplete","processes":2,"peak_bytes":5000})"));
}

TEST_F(Overview, AProgramThatCannotBeSeenIsNeverASilentZero) {
  receipt.argv = {"busybox"};
  receipt.status = Receipt::Status::exited;
  receipt.heap_recorded = true;
  Receipt::Process& process = receipt.processes.emplace_back();
  process.identity() = {.image = 1, .pid = 100};
  process.blind_spots = {{"static", "it is static", "link it anew"}};
  sandbox.must("mkdir run");
  save_receipt();
  EXPECT_THAT(text("run"), StartsWith("incomplete: BlindSpot: it is static; link it anew\n"));
  EXPECT_THAT(text("run"), Not(HasSubstr("0 B")));
  EXPECT_THAT(overview("run"), HasFields(R"({"integrity":"incomplete","peak_bytes":null})"));
  expect_refusal("roots run", "run: HeapNotRecorded: it is static; link it anew");
}

TEST_F(Overview, HostileTextStaysText) {
  const std::string hostile = R"(\u001b[2J\"\n;\u202e$(touch x))";
  const std::string symbols = fmt::format(
      R"({{"symbols":[{{"address":7,"frames":[{{"function":"{0}","file":"{0}","line":1,"column":0}}]}}]}})", hostile);
  const std::string arena = " layer=logical_allocator producer=arena allocator_id=3";
  given(own_ledger({note("symbols", symbols), stack_line(5, "7,7,200"),
                    note("blind_spot", fmt::format(R"({{"code":"x","cause":"{0}","remedy":"{0}"}})", hostile)),
                    fmt::format(R"(allocator{} | "label":"{}")", arena, hostile),
                    "alloc len=8 allocation_id=1 stack_id=5 operation_id=1",
                    "alloc len=4 allocation_id=2 stack_id=5 operation_id=2" + arena},
                   {.argv = fmt::format(R"(["{}"])", hostile)}));
  for (const std::string report :
       {"overview", "validate", "processes", "roots", "operations", "export --to folded -o -"}) {
    const Outcome outcome = analyze(report + " l.jsonl");
    EXPECT_LE(outcome.status, 1) << report;
    for (const std::string raw : {"\x1b", "\n;", "\xe2\x80\xae"}) {
      EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr(raw))) << report;
    }
  }
  EXPECT_EQ(rows("roots l.jsonl", "causal_root_source").at(0).at("site_function"), json::parse('"' + hostile + '"'));
  EXPECT_EQ(std::ranges::count(folded("bytes"), ';'), 1);
}

TEST_F(Overview, TheNextCommandCanBeTypedWhateverTheRecordingIsCalled) {
  write_ledger(sandbox, "it's $(mine).jsonl", own_ledger(leaking(8)));
  EXPECT_THAT(sandbox.must(R"sh(eval "$(tinyprof-analyze *.jsonl | sed -n 's/^Next: //p')")sh"),
              HasSubstr("bench.c:10"));
}

TEST_F(Overview, ColourIsOnlyForATerminalThatWantsIt) {
  given(own_ledger(leaking(8)));
  const auto on_terminal = [&](const std::string& settings) {
    return sandbox.must("script -qec 'env -u NO_COLOR TERM=xterm " + settings + " tinyprof-analyze l.jsonl' /dev/null");
  };
  EXPECT_THAT(on_terminal(""), HasSubstr("\x1b["));
  EXPECT_THAT(on_terminal("NO_COLOR=1"), Not(HasSubstr("\x1b")));
  EXPECT_THAT(text("l.jsonl"), Not(HasSubstr("\x1b")));
}

TEST_F(Overview, WorkOverASecondShowsProgressOnATerminalOnly) {
  given(own_ledger(leaking(8)));
  sandbox.write("slow", "(head -n -1 l.jsonl; sleep 2; tail -1 l.jsonl) | tinyprof-analyze validate -\n");
  const Outcome outcome = sandbox.run("bash slow >piped 2>&1 & script -qec 'bash slow' /dev/null; wait");
  EXPECT_THAT(outcome.out, HasSubstr("tinyprof-analyze: reading"));
  EXPECT_THAT(sandbox.read("piped"), StartsWith("complete"));
}

TEST_F(Overview, AClosedPipeEndsAReportQuietlyAndAFullDiskDoesNot) {
  Lines events;
  for (int id = 5; id < 2000; ++id) {
    events.push_back(stack_line(id, fmt::format("{0},{0},200", 1000 + id)));
    events.push_back(fmt::format("alloc len=8 allocation_id={0} stack_id={0} operation_id={0}", id));
  }
  given(own_ledger(events));
  const Outcome outcome = sandbox.run("trap '' PIPE; tinyprof-analyze roots l.jsonl | head -c 12");
  EXPECT_EQ(outcome.out, "causal_roots");
  EXPECT_EQ(outcome.err, "");
  expect_refusal("l.jsonl >/dev/full", "standard output");
}

TEST_F(Overview, AFailedExportLeavesTheOldFile) {
  given(foreign_ledger({"trace.start"}));
  sandbox.write("out", "old");
  for (const std::string format : {"folded", "jsonl"}) {
    expect_refusal("export l.jsonl -o out --to " + format, "l.jsonl:5");
    EXPECT_EQ(sandbox.must("cat out*"), "old");
  }
}

}  // namespace
}  // namespace tinyprof::test
