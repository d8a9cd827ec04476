// The Perfetto export, decoded by protoc and held to the importer's rules by trace.cpp.
#include <gmock/gmock.h>

#include <algorithm>

#include "tests/exports/phases.h"
#include "tests/exports/trace.h"

namespace tinyprof::test {
namespace {

using testing::Contains;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Key;

TEST(Perfetto, HasTheHeapAtItsPeakAndAtExitWithCountersAndScopes) {
  const Sandbox box;
  phases::build(box);
  phases::record(box);
  const Trace trace = export_trace(box, "rec");

  ASSERT_EQ(trace.dumps.size(), 2U);
  EXPECT_EQ(trace.dumps[0].live(), phases::peak);
  EXPECT_EQ(trace.dumps[0].live("main;load;hold_large"), 4'000'000U);
  EXPECT_EQ(trace.dumps[1].live(), phases::leaked);
  EXPECT_THAT(trace.dumps[1].stacks, Contains(Key(EndsWith("main;load;keep_small;take_small"))));
  EXPECT_LT(trace.dumps[0].time, trace.dumps[1].time);
  EXPECT_THAT(trace.mappings, Contains(canonical(box.path() / "phases")));

  EXPECT_EQ(std::ranges::max(trace.counters.at("Heap")), phases::peak);
  EXPECT_EQ(trace.counters.at("Heap").back(), phases::leaked);
  EXPECT_GT(std::ranges::max(trace.counters.at("RSS")), 100'000);

  const auto scopes = trace.of("scope");
  ASSERT_EQ(scopes.size(), 2U);
  EXPECT_EQ(scopes[1].name, "inner");
  EXPECT_EQ(scopes[1].depth, 1U);
  EXPECT_EQ(scopes[1].arguments.at("detail"), "root/load/inner");
  EXPECT_EQ(trace.of("mark").at(0).name, "full");

  EXPECT_EQ(trace.attributes.at("tinyprof.integrity"), "complete");
  EXPECT_EQ(trace.attributes.at("tinyprof.heap"), 1);
  EXPECT_EQ(trace.attributes.at("tinyprof.file_events"), 0);
  EXPECT_EQ(trace.attributes.at("tinyprof.compiler_traces"), 0);

  box.must(R"(
    tinyprof-analyze export rec --to perfetto --compression none -o - | cmp - trace
    tinyprof-analyze export rec --to perfetto --compression gzip -o - | gzip -d | cmp - trace)");
}

TEST(Perfetto, NamesEachThreadAndCountsTheHeapOfEachName) {
  const Sandbox box;
  box.must(R"(cc -pthread "$FIXTURES/figures/named_threads.c" -o named &&
              tinyprof-run --preload -o rec -- ./named names disk $'n\xff' disk)");
  const Trace trace = export_trace(box, "rec");
  std::vector<std::string> names;
  names.reserve(trace.threads.size());
  for (const auto& [track, name] : trace.threads) names.push_back(name);
  EXPECT_THAT(names, testing::ElementsAre("named", "disk", "n\uFFFD", "disk"));
  EXPECT_EQ(trace.counters.at("Heap · disk").back(), 2 << 20);
  EXPECT_EQ(trace.counters.at("Heap · n\uFFFD").back(), 1 << 20);
}

TEST(Perfetto, GivesEachImageItsCommandFolderParentsAndExitCode) {
  const Sandbox box;
  phases::build(box);
  box.write("script", "mkdir sub; (cd sub; ../phases a b; :); exec ./phases");
  phases::record(box, "-o rec -- bash script");
  const Trace trace = export_trace(box, "rec");
  const auto images = trace.of("process");
  const auto with = [&](const std::string& key, const nlohmann::json& value) {
    return images.at(std::ranges::find(images, value, [&](const auto& slice) { return slice.arguments.at(key); }) -
                     images.begin());
  };

  const Trace::Slice& shell = images.at(0);
  EXPECT_EQ(shell.name, "bash");
  EXPECT_EQ(shell.arguments.at("ppid"), 0);
  EXPECT_FALSE(shell.arguments.contains("exit_code"));

  const Trace::Slice last = with("cmd", "./phases");
  EXPECT_EQ(last.arguments.at("pid"), shell.arguments.at("pid"));
  EXPECT_EQ(last.arguments.at("exit_code"), 3);
  EXPECT_GE(last.start, shell.end);

  const Trace::Slice inner = with("cmd", "../phases a b");
  EXPECT_EQ(inner.arguments.at("cwd"), canonical(box.path() / "sub").string());
  EXPECT_EQ(inner.arguments.at("build_ppid"), shell.arguments.at("pid"));
  EXPECT_EQ(inner.arguments.at("exit_code"), 3);
  EXPECT_GE(inner.end - inner.start, 100'000'000U);
  const Trace::Slice subshell = with("pid", inner.arguments.at("ppid"));
  EXPECT_EQ(subshell.name, "fork:bash");
  EXPECT_EQ(subshell.arguments.at("execed"), false);

  // The viewer adds up a pid's dumps, so the shell's last one must leave nothing behind.
  ASSERT_GE(trace.dumps.size(), 3U);
  EXPECT_GT(trace.dumps[1].live(), 0U);
  EXPECT_EQ(trace.dumps[2].live(), 0U);
}

TEST(Perfetto, KeepsApartTheProcessesOfRecordingsThatHaveTheSamePid) {
  const Sandbox box;
  phases::build(box);
  phases::record(box);
  box.must("cp -r rec copy");
  const Trace trace = export_trace(box, "rec copy");
  EXPECT_EQ(trace.dumps.back().pid - trace.dumps.front().pid, 10'000'000);
  EXPECT_EQ(trace.of("process").size(), 2);
  EXPECT_EQ(trace.attributes.at("tinyprof.peak_bytes"), 2 * phases::peak);
}

TEST(Perfetto, SplitsALargeDumpAcrossPackets) {
  const Sandbox box;
  box.write("many.c", R"(#include <stdlib.h>
    void split(int depth) { if (depth == 0) { void* volatile kept = malloc(8); return; }
      split(depth - 1);
      split(depth - 1); }
    int main(void) { split(10); return 3; })");
  box.must("cc many.c -o many");
  phases::record(box, "-o rec -- ./many");
  const Trace trace = export_trace(box, "rec");
  ASSERT_EQ(trace.dumps.size(), 2U);
  EXPECT_EQ(trace.dumps[1].live(), 1024U * 8);
  EXPECT_THAT(box.read("trace.txt"), HasSubstr("continued: true"));
}

TEST(Exports, TakeALedgerOfAnotherWriterWithNoTimesProcessOrNames) {
  const Sandbox box;
  box.write("events.jsonl", R"({"v":3,"seq":1,"kind":"trace.start"}
{"v":1,"meta":"memtrace.stack","stack_id":1,"truncated":false,"unwind_failed":false,"missing_return_address":false,"call_addresses":[4096,4096,8192]}
{"v":3,"seq":2,"kind":"alloc","operation_id":1,"allocation_id":1,"address":65536,"len":700,"stack_id":1}
{"v":3,"seq":3,"kind":"alloc","operation_id":2,"allocation_id":2,"address":131072,"len":50,"stack_id":1}
{"v":3,"seq":4,"kind":"free","operation_id":3,"allocation_id":1,"address":65536,"old_len":700,"stack_id":1}
)");
  const Trace trace = export_trace(box, "events.jsonl");
  EXPECT_EQ(trace.dumps.at(0).live("0x2000;0x1000"), 750U);
  EXPECT_EQ(trace.dumps.at(1).live(), 50U);
  EXPECT_EQ(trace.attributes.at("tinyprof.clock"), "events");
  EXPECT_EQ(trace.attributes.at("tinyprof.integrity"), "incomplete");

  EXPECT_THAT(box.must("tinyprof-analyze export events.jsonl --to pprof -o heap.pb.gz; go tool pprof -top heap.pb.gz"),
              HasSubstr("of 50B total"));
  EXPECT_THAT(box.must("tinyprof-analyze export events.jsonl --to html -o -"), HasSubstr(R"("complete":false)"));
}

TEST(Perfetto, KeepsHostileNamesAsText) {
  const Sandbox box;
  phases::record_hostile(box);
  const Trace trace = export_trace(box, "rec");
  const std::string kept = "</script><img src=x onerror=alert(1)>;\n\x1b[31m\xef\xbf\xbd<!--";
  EXPECT_EQ(trace.dumps.at(1).live(kept), 100'000U);
  EXPECT_EQ(trace.of("process").at(0).arguments.at("cmd"), "./phases " + kept);
  EXPECT_EQ(trace.of("scope").at(0).name, kept);
  EXPECT_EQ(trace.of("mark").at(1).name, kept);
}

}  // namespace
}  // namespace tinyprof::test
