// For each error, a small ledger that gives it and no other; and ledgers that other programs wrote or touched.
#include <fmt/core.h>

#include <algorithm>

#include "tests/analyzer/analyzer_fixture.h"

namespace tinyprof::test {
namespace {

class Verdicts : public AnalyzerTest {};

const std::string one_block = "alloc len=8 address=64 stack_id=1 operation_id=1";

struct Fault {
  std::string what;
  Lines lines;
  std::string message;  // After the file's name.
};

// Line 5 is the first event that foreign_ledger is given.
std::vector<Fault> invalid_ledgers() {
  const Lines metadata{executable_line(), coverage_line(), stack_line(1, "1,2")};
  const auto with = foreign_ledger;
  return {
      {"a gap", with({one_block + " seq=3"}), ":5: IncompleteEventSequence"},
      {"a step back", with({"census", "census seq=2"}), ":6: IncompleteEventSequence"},
      {"no seq", with({R"({"v":3,"kind":"census"})"}), ":5: IncompleteEventSequence"},
      {"a first seq above 1", metadata + Lines{"trace.start seq=2", "trace.stop"}, ":4: IncompleteEventSequence"},
      {"two starts", with({"trace.start"}), ":5: IncompleteEventSequence"},
      {"two stops", with({"trace.stop"}), ":6: IncompleteEventSequence"},
      {"an event after the stop", with({}) + Lines{"census"}, ":6: IncompleteEventSequence"},
      {"no start", metadata + Lines{"census", "trace.stop"}, ": IncompleteEventSequence"},
      {"no events", metadata, ": IncompleteEventSequence"},
      {"a later version", with({R"({"v":4,"seq":2,"kind":"census"})"}), ":5: UnsupportedTraceVersion"},
      {"a negative length", with({R"(census | "len":-1)"}), ":5: InvalidEventJson"},
      {"no executable line", {coverage_line(), "trace.start", "trace.stop"}, ": MissingExecutableIdentity"},
      {"the executable twice", with({executable_line()}), ":5: MissingExecutableIdentity"},
      {"two executables", with({executable_line(std::string(64, 'a'))}), ":5: InvalidExecutableIdentity"},
      {"a short digest", with({executable_line("abcd")}), ":5: InvalidExecutableIdentity"},
      {"another executable",
       {executable_line(std::string(64, 'a')), coverage_line(), "trace.start", "trace.stop"},
       ": ExecutableIdentityMismatch"},
      {"coverage twice", with({coverage_line()}), ":5: InvalidCoverageMetadata"},
      {"coverage with keys missing",
       {executable_line(), R"({"v":3,"meta":"memtrace.coverage"})", "trace.start", "trace.stop"},
       ":2: InvalidCoverageMetadata"},
      {"coverage of another version",
       {executable_line(), coverage_line().replace(5, 1, "4"), "trace.start", "trace.stop"},
       ":2: UnsupportedCoverageVersion"},
      {"a stack twice", with({stack_line(1, "1,2")}), ":5: InvalidStackDefinition"},
      {"stack 0", with({stack_line(0, "1,2")}), ":5: InvalidStackDefinition"},
      {"no frames", with({stack_line(2, "")}), ":5: InvalidStackDefinition"},
      {"address 0", with({stack_line(2, "1,0")}), ":5: InvalidStackDefinition"},
      {"a frame that is text", with({stack_line(2, R"(1,"2")")}), ":5: InvalidStackMetadata"},
      {"no stack", with({"alloc len=8 address=64 operation_id=1"}), ":5: MissingStackAttribution"},
      {"an unknown stack", with({"alloc len=8 address=64 stack_id=7 operation_id=1"}), ":5: MissingStackDefinition"},
      {"scope 0", with({"scope.enter scope=root/a"}), ":5: InvalidScopeDefinition"},
      {"a scope with no path", with({"scope.enter scope_id=1"}), ":5: InvalidScopeDefinition"},
      {"a scope with two paths", with({"scope.enter scope_id=1 scope=root/a", "scope.enter scope_id=1 scope=root/b"}),
       ":6: ScopeIdentityConflict"},
      {"no operation id", with({"alloc len=8 address=64 stack_id=1"}), ":5: MissingCausalOperation"},
      {"a lifecycle with no operation id", with({"lifecycle"}), ":5: MissingCausalOperation"},
      {"a later parent", with({"map stack_id=1 operation_id=4 parent_operation_id=9"}),
       ":5: CausalOperationCycle: operation 4 names the later operation 9 as its parent"},
      {"its own parent", with({"map stack_id=1 operation_id=4 parent_operation_id=4"}), ":5: CausalOperationCycle"},
      {"a group in two pieces",
       with({"free stack_id=1 operation_id=2 parent_operation_id=1", "free stack_id=1 operation_id=1",
             "free stack_id=1 operation_id=2 parent_operation_id=1"}),
       ":7: NonContiguousCausalOperationGroup"},
      {"a group with two parents",
       with({"free stack_id=1 operation_id=2 parent_operation_id=1", "free stack_id=1 operation_id=2"}),
       ":6: CausalOperationParentConflict"},
      {"a skipped id", with({one_block, "free stack_id=1 operation_id=3"}), ":7: NonContiguousCausalOperations"},
      {"an id far ahead", with({one_block, "free stack_id=1 operation_id=4611686018427387903"}),
       ":7: NonContiguousCausalOperations"},
      {"no parent", with({"map stack_id=1 operation_id=2 parent_operation_id=1"}), ":5: DanglingParentOperation"},
      {"a parent before its child", with({one_block, "map stack_id=1 operation_id=2 parent_operation_id=1"}),
       ":6: DanglingParentOperation"},
      {"no parent and no site", with({"lifecycle operation_id=2 parent_operation_id=1"}),
       ":5: MissingDanglingParentSite"},
      {"a block with no identity", with({"alloc len=8 stack_id=1 operation_id=1"}),
       ":5: MissingCausalAllocationIdentity"},
      {"an address given out twice", with({one_block, "alloc len=8 address=64 stack_id=1 operation_id=2"}),
       ":6: DuplicateCausalAllocation"},
      {"an id given out twice",
       with({one_block + " allocation_id=1", "alloc len=8 address=96 allocation_id=1 stack_id=1 operation_id=2"}),
       ":6: DuplicateCausalAllocation"},
      {"a move onto a live block",
       with({one_block, "alloc len=8 address=96 stack_id=1 operation_id=2",
             "remap len=9 old_len=8 old_address=64 address=96 stack_id=1 operation_id=3"}),
       ":7: DuplicateCausalAllocation"},
  };
}

std::vector<Fault> incomplete_ledgers() {
  const Lines start{executable_line(), coverage_line(), stack_line(1, "1,2"), "trace.start", one_block};
  const auto with = [](const std::string& line) { return foreign_ledger({one_block, line}); };
  return {
      {"no stop", start, "IncompleteEventSequence"},
      {"counted losses", start + Lines{"trace.stop recording_failures=3"}, "IncompleteEventSequence"},
      {"a child whose parent has not ended yet", start + Lines{"map stack_id=1 operation_id=3 parent_operation_id=2"},
       "IncompleteEventSequence"},
      {"no coverage",
       {executable_line(), stack_line(1, "1,2"), "trace.start", one_block, "trace.stop"},
       "MissingCoverageManifest"},
      {"the frame limit", with(stack_line(2, "1,2", "truncated")), "IncompleteStackCapture"},
      {"a failed unwind", with(stack_line(2, "1,2", "unwind_failed")), "IncompleteStackCapture"},
      {"no return address", with(stack_line(2, "1,2", "missing_return_address")), "IncompleteStackCapture"},
      {"one frame", with(stack_line(2, "1")), "IncompleteStackCapture"},
      {"an allocator not observed", with(note("blind_spot", R"({"code":"own_allocator","cause":"c","remedy":"r"})")),
       "BlindSpot"},
  };
}

TEST_F(Verdicts, AWholeLedgerIsComplete) {
  given(foreign_ledger({one_block}));
  EXPECT_EQ(text("validate l.jsonl --strict"), "complete: 3 events\n");
  EXPECT_THAT(overview(), HasFields(R"({"integrity":"complete","reasons":[],"events":3,"processes":1})"));
}

TEST_F(Verdicts, EachInvalidLedgerIsRefusedByNameAndPlace) {
  for (const Fault& fault : invalid_ledgers()) {
    SCOPED_TRACE(fault.what);
    given(fault.lines);
    for (const std::string report : {"validate", "roots"})
      expect_refusal(report + " l.jsonl", "l.jsonl" + fault.message);
  }
}

TEST_F(Verdicts, EachIncompleteLedgerHasOneReasonWhichComesFirstAndWhichStrictRefuses) {
  for (const Fault& fault : incomplete_ledgers()) {
    SCOPED_TRACE(fault.what);
    given(fault.lines);
    const Outcome verdict = analyze("validate l.jsonl --format jsonl");
    EXPECT_EQ(verdict.status, 1) << verdict.err;
    const std::vector<json> lines = json_lines(verdict.out);
    ASSERT_EQ(lines.size(), 2);
    EXPECT_EQ(lines[1].at("name"), fault.message);

    EXPECT_THAT(text("roots l.jsonl"), StartsWith("incomplete: " + fault.message));
    EXPECT_THAT(overview(), HasFields(R"({"integrity":"incomplete","calls":1,"leaked_bytes":8})"));
    const Outcome strict = analyze("roots l.jsonl --strict");
    EXPECT_EQ(strict.status, 2);
    EXPECT_EQ(strict.out, "");
    EXPECT_THAT(strict.err, HasSubstr(fault.message));
  }
}

TEST_F(Verdicts, WithNoCoverageLineReportsGiveTheBoundaryPreset) {
  given({executable_line(), "trace.start", "trace.stop"});
  EXPECT_THAT(root_totals(), HasFields(R"({"status":"boundary_complete","universe":"registered_allocator_handles"})"));
}

TEST_F(Verdicts, OnlyAForeignLedgerNeedsItsExecutable) {
  given(foreign_ledger({one_block}));
  sandbox.must("mv l.jsonl.exe program; echo other > other");
  EXPECT_EQ(analyze("validate l.jsonl").status, 1);
  expect_refusal("roots l.jsonl --strict", "l.jsonl: MissingExecutableArtifact");
  EXPECT_EQ(analyze("validate l.jsonl --binary program").status, 0);
  expect_refusal("roots l.jsonl --binary other", "l.jsonl: ExecutableIdentityMismatch");

  sandbox.write("own.jsonl", ledger_text(own_ledger({one_block})));
  EXPECT_EQ(analyze("validate own.jsonl --strict").status, 0);
}

TEST_F(Verdicts, BadWindowsAndLimitsAreRefusedByName) {
  given(foreign_ledger({"scope.enter scope_id=1 scope=root/phase", one_block + " scope_id=2"}));
  for (const std::string scope : {"''", "phase", "rooted", "root/", "root/phase/"}) {
    expect_refusal("roots l.jsonl --scope " + scope, "InvalidScopeWindow");
  }
  for (const std::string bounds : {"--from-seq 0", "--to-seq 0", "--from-seq 5 --to-seq 4"}) {
    expect_refusal("roots l.jsonl " + bounds, "InvalidSequenceWindow");
  }
  for (const std::string limit : {"--top 0", "--frames 0", "--frames 513"}) {
    expect_refusal("roots l.jsonl " + limit, "InvalidCausalRootReportLimit");
  }
  expect_refusal("roots l.jsonl --scope root/phase", "l.jsonl:6: MissingScopeDefinition");
  EXPECT_EQ(analyze("validate l.jsonl").status, 0) << "a scope needs a definition only to be looked for";

  given(foreign_ledger({"scope.enter scope_id=1 scope=root/phase", one_block}));
  expect_refusal("roots l.jsonl --scope root/pha", "l.jsonl: UnknownScopeWindow");
  expect_refusal("l.jsonl --since warm", "l.jsonl: UnknownMarkWindow");
  expect_refusal("l.jsonl --until 1s", "l.jsonl: InvalidTimeWindow");
  expect_refusal("l.jsonl --since 2s --until 1s", "InvalidTimeWindow");
  expect_refusal("operation l.jsonl 2", "l.jsonl: OperationNotFound");
  expect_refusal("l.jsonl --pid 7", "l.jsonl: UnknownProcess");
}

TEST_F(Verdicts, WhatIsNoRecordingGetsItsCause) {
  sandbox.must("touch empty; mkdir folder; echo 'some words' > words");
  for (const std::string name : {"absent", "empty", "folder", "words"}) expect_refusal(name, name);
  EXPECT_THAT(analyze("absent").err, HasSubstr("No such file"));
  EXPECT_THAT(analyze("empty").err.substr(24), HasSubstr("empty"));
  expect_refusal("rots words", "there is no report called \"rots\"");
  expect_refusal("empty words", "one recording at a time");
  EXPECT_EQ(analyze("roots words --sort size").status, 2);
  EXPECT_EQ(analyze("").status, 2);
}

TEST_F(Verdicts, AHugeOperationIdIsRefusedInLittleMemory) {
  given(foreign_ledger({one_block, "free stack_id=1 operation_id=4611686018427387904"}));
  const Outcome outcome = sandbox.run("/usr/bin/time -f %M -o kib tinyprof-analyze roots l.jsonl");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("l.jsonl:6: NonContiguousCausalOperations"));
  EXPECT_LT(std::stoi(sandbox.must("tail -1 kib")), 256 * 1024);
}

TEST_F(Verdicts, ATreeAHundredThousandDeepNeedsNoStack) {
  constexpr int depth = 100'000;
  Lines events{fmt::format("map len=4096 layer=physical_page stack_id=1 operation_id={} parent_operation_id={}",
                           depth + 1, depth)};
  for (int id = depth; id > 0; --id) {
    events.push_back(
        fmt::format("alloc len=8 allocation_id={0} stack_id=1 operation_id={0} parent_operation_id={1}", id, id - 1));
  }
  given(foreign_ledger(events));
  const std::string small_stack = "ulimit -s 512; tinyprof-analyze ";
  EXPECT_THAT(sandbox.must(small_stack + "roots l.jsonl"), HasSubstr(" max_depth=100000 "));
  EXPECT_THAT(sandbox.must(small_stack + "l.jsonl --format jsonl"), HasSubstr(R"("calls":1,"bytes":8,)"));
  EXPECT_EQ(sandbox.must(small_stack + "operation l.jsonl 50000 | grep -c '^operation'"), "100001\n");
}

TEST_F(Verdicts, SizesNearTwoToTheSixtyFourAddUpOrAreRefused) {
  given(foreign_ledger({"alloc len=18446744073709551615 address=18446744073709551615 stack_id=1 operation_id=1",
                        "alloc len=18446744073709551615 address=18446744073709551614 stack_id=1 operation_id=2"}));
  EXPECT_THAT(text("roots l.jsonl"), HasSubstr(" high_water_live_bytes=36893488147419103230 "));
  EXPECT_THAT(text("allocations l.jsonl --format jsonl"), HasSubstr(R"("requested_bytes":36893488147419103230,)"));
  expect_refusal("l.jsonl", "l.jsonl:6: Overflow");
}

TEST_F(Verdicts, EveryKindOfEventIsRead) {
  Lines events{"allocator label=heap", "scope.enter scope_id=1 scope=root/a", "snapshot", "census"};
  int id = 0;
  for (const std::string kind :
       {"alloc", "resize", "remap", "free", "release", "map", "protect", "discard", "decommit", "advise", "unmap"}) {
    events.push_back(fmt::format("{} address=64 len=8 old_len=8 stack_id=1 operation_id={} x=unknown", kind, ++id));
  }
  given(foreign_ledger(events + Lines{"lifecycle operation_id=12", "scope.exit scope_id=1"}));
  EXPECT_EQ(text("validate l.jsonl"), "complete: 19 events\n");
  EXPECT_THAT(root_totals("l.jsonl --selection all"), HasFields(R"({"roots":11,"live_bytes":0})"));
}

TEST_F(Verdicts, MetadataMayStandAnywhere) {
  const Lines events{"trace.start", one_block, "alloc len=4 address=96 stack_id=900 operation_id=2",
                     "free len=8 old_len=8 address=64 stack_id=1 operation_id=3", "trace.stop"};
  const Lines metadata{executable_line(), coverage_line(), stack_line(900, "5,5,6,7"), stack_line(1, "5,5,6,8")};
  given(metadata + events);
  const std::string expected = text("roots l.jsonl --strict");
  EXPECT_THAT(expected,
              HasSubstr("roots=2 root_requested_bytes=12 live_allocations=1 live_bytes=4 high_water_live_bytes=12"));
  given(events + metadata);
  EXPECT_EQ(text("roots l.jsonl --strict"), expected);
}

TEST_F(Verdicts, ALedgerThatWentThroughOtherToolsGivesTheSameReport) {
  given(foreign_ledger({one_block}));
  const std::string expected = text("roots l.jsonl");
  for (const std::string filter : {"cat", "jq -cS .", R"(sed 's/:/: /g; s/,/, /g')", R"(sed 's/$/\r/')", "sed G",
                                   R"(sed '1s/^/\xef\xbb\xbf/')", "head -c -1", "zstd"}) {
    EXPECT_EQ(sandbox.must(filter + " < l.jsonl | tinyprof-analyze roots - --strict --binary l.jsonl.exe"), expected)
        << filter;
  }
  EXPECT_EQ(sandbox.run("head -c -5 l.jsonl | tinyprof-analyze validate - --binary l.jsonl.exe").status, 1);
}

TEST_F(Verdicts, AForeignLedgerIsNamedFromItsExecutable) {
  sandbox.write("p.c", "void leaf(void) {}\nint main(void) { leaf(); }\n");
  sandbox.must("cc -g -no-pie p.c -o named; strip named -o stripped");
  const std::string address = std::to_string(std::stoull(sandbox.must("nm named | grep ' leaf$'"), nullptr, 16));
  const auto site = [&](const std::string& binary) {
    given({executable_line(sandbox.must("sha256sum " + binary).substr(0, 64)), coverage_line(),
           stack_line(1, address + "," + address), "trace.start", one_block, "trace.stop"});
    return rows("roots l.jsonl --strict --binary " + binary, "causal_root_source").at(0);
  };
  const json named = site("named");
  EXPECT_EQ(named.at("site_function"), "leaf");
  EXPECT_THAT(named.at("site_location").get<std::string>(), HasSubstr("p.c:1:"));
  EXPECT_THAT(site("stripped"), HasFields(R"({"site_function":"??","site_location":"??:0"})"));
}

}  // namespace
}  // namespace tinyprof::test
