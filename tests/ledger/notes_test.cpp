#include "shared/ledger/model/notes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "shared/base/error.h"
#include "shared/ledger/files/open.h"
#include "shared/ledger/model/allocator_note.h"
#include "shared/ledger/model/file_notes.h"
#include "shared/ledger/model/glibc_note.h"
#include "shared/ledger/model/scan_notes.h"
#include "shared/ledger/model/thread_notes.h"
#include "shared/ledger/model/unwinder_note.h"
#include "tests/ledger/transcript.h"

namespace tinyprof::test {
namespace {

using namespace ledger;

template <class Typed>
void expect_json(const Typed& typed, const std::string& json) {
  EXPECT_EQ(to_note(typed).json, json);
  EXPECT_EQ(to_note(from_note<Typed>({std::string(Typed::topic), json})).json, json);
}

// Each list has a note of its own.
template <class Lists>
void expect_lists_json(const Lists& lists, const std::vector<std::string>& jsons) {
  Lists read;
  for (const std::string& json : jsons) add_from_note({std::string(Lists::topic), json}, read);
  for (const Lists& written : {lists, read}) {
    std::vector<std::string> written_jsons;
    for (const Note& note : to_notes(written)) written_jsons.push_back(note.json);
    EXPECT_EQ(written_jsons, jsons);
  }
}

size_t line_bytes(const Note& note) {
  const Detail detail{.note = note};
  const Event event{.seq = UINT64_MAX, .time_ns = UINT64_MAX, .detail = &detail, .kind = Kind::snapshot};
  return encoded(Encoding::jsonl, [&](Sink& sink, const auto&) { sink.events({&event, 1}); }).size();
}

TEST(Notes, EachHasItsKeys) {
  expect_json(
      ProcessNote{1, 2, 3, -4, Origin::exec, {"a", "b c"}, 0, "/d", "/e", "libc", false, 5, UINT64_MAX, 6},
      R"({"image":1,"parent_image":2,"pid":3,"parent_pid":-4,"origin":"exec","argv":["a","b c"],"argv_image":0,"cwd":"/d",)"
      R"("executable":"/e","allocator":"libc","heap_recorded":false,"sample_bytes":5,)"
      R"("run_start_unix_ns":18446744073709551615,"memory_limit_bytes":6})");
  expect_json(EndNote{EndKind::exit, 137, 9, 1, 2, {{3, 4, 5}}, "why", true},
              R"({"how":"exit","exit_code":137,"signal":9,"ended_ns":1,"reaped_peak_rss":2,)"
              R"("unjoined":[{"stack":3,"bytes":4,"blocks":5}],"not_scanned":"why","oom_killed":true})");
  expect_json(EndNote{EndKind::exec, {}},
              R"({"how":"exec","exit_code":null,"signal":null,"ended_ns":null,"reaped_peak_rss":null,"unjoined":[],)"
              R"("not_scanned":"","oom_killed":false})");
  expect_json(ScanNote{1, ScanCause::request, 2, 3, 4, 5, 6, true, {}, 7},
              R"({"number":1,"cause":"request","pause_ns":2,"lost_bytes":3,"lost_blocks":4,"reachable_bytes":5,)"
              R"("reachable_blocks":6,"with_retainers":true,"unjoined":[],"unjoined_stack_bytes":7})");
  expect_lists_json(LostBlocks{{{{1}, {2}}}, {{3, 4, 5, 6, 7, 8}}, {{9, {10, -1}}}},
                    {R"({"ancestries":[{"stacks":[1],"parents":[2]}]})",
                     R"({"groups":[{"stack":3,"head":4,"ancestry":5,"type":6,"bytes":7,"blocks":8}]})",
                     R"({"members":[{"group":9,"id_steps":[10,-1]}]})"});
  expect_lists_json(ScanNames{{"T"}, {{RootKind::variable, "v", "f.c", 1}}, {{2, {}, 3, 4, 5, 6}}},
                    {R"({"types":["T"]})", R"({"roots":[{"kind":"variable","name":"v","file":"f.c","line":1}]})",
                     R"({"retainers":[{"root":2,"parent":null,"stack":3,"type":4,"bytes":5,"blocks":6}]})"});
  expect_json(ScanNamedNote{1}, R"({"number":1})");
  expect_json(BlindSpotNote{"a", "b", "c"}, R"({"code":"a","cause":"b","remedy":"c"})");
  expect_json(ModuleNote{"/m", "ab", 1, 2, 3}, R"({"path":"/m","build_id":"ab","start":1,"end":2,"bias":3})");
  expect_json(SymbolsNote{{{7, {{"f", "f.c", 1, 2}}}}},
              R"({"symbols":[{"address":7,"frames":[{"function":"f","file":"f.c","line":1,"column":2}]}]})");
  expect_json(MarkNote{"\"\n\xFF"}, "{\"name\":\"\\\"\\n\xEF\xBF\xBD\"}");
  expect_json(ThreadNote{1, Naming::renamed, "n"}, R"({"thread":1,"how":"renamed","name":"n"})");
  expect_json(BuiltInAllocatorNote{"/bin/mold", AllocatorFamily::mimalloc},
              R"({"module":"/bin/mold","family":"mimalloc"})");
  expect_json(GlibcNote{"2.43", 16, 1040, 4096},
              R"({"version":"2.43","cache_count":16,"cache_chunk_bytes":1040,"trim_step_bytes":4096})");
  expect_json(UnwinderNote{"libunwind", "fast"}, R"({"asked":"libunwind","used":"fast"})");
  expect_json(FileOptionsNote{true, false}, R"({"files":true,"compiler_traces":false})");
  expect_json(OpenNote{1, "/p", 2, 3, 4}, R"({"time_ns":1,"path":"/p","flags":2,"fd":3,"child_pid":4})");
  expect_json(RenameNote{1, "/a", "/b", 2}, R"({"time_ns":1,"from":"/a","to":"/b","child_pid":2})");
  expect_json(CompilerPhasesNote{"LLD", {{"n", "c", "d", 1, 2, 3}}},
              R"({"backend":"LLD","phases":[{"name":"n","category":"c","detail":"d","thread":1,"start_ns":2,)"
              R"("duration_ns":3}]})");
  expect_json(CompilerUntracedNote{"why"}, R"({"cause":"why"})");
}

TEST(Notes, AKeyMayBeMissingOrUnknownButNotOfAnotherType) {
  const auto process = from_note<ProcessNote>({"process", R"({"later":[1],"pid":7})"});
  EXPECT_EQ(process.pid, 7);
  EXPECT_TRUE(process.heap_recorded);
  for (const char* json : {"", "[]", R"({"pid":"7"})", R"({"pid":4294967296})", R"({"image":-1})", R"({"argv":[1]})"}) {
    EXPECT_THROW(from_note<ProcessNote>({"process", json}), Error) << json;
  }
}

TEST(Notes, ManySymbolsAreSplitOverLinesThatV3CanRead) {
  SymbolsNote all;
  for (uint32_t i = 1; i <= 2000; ++i) all.symbols.push_back({i, {{std::string(i % 300, 'f'), "f.c", i, 0}}});
  size_t next = 0;
  for (const Note& note : to_notes(all)) {
    EXPECT_LT(line_bytes(note), 65536);
    for (const auto& symbol : from_note<SymbolsNote>(note).symbols)
      ASSERT_EQ(symbol.frames, all.symbols[next++].frames);
  }
  EXPECT_EQ(next, all.symbols.size());
  EXPECT_TRUE(to_notes(SymbolsNote{}).empty());
}

TEST(Notes, AHugeSymbolIsCutToFitAndKeepsItsEnds) {
  for (const size_t inlined : {1, 40, 3000}) {
    SymbolsNote::Symbol symbol{1, std::vector<SourceFrame>(inlined, {std::string(200000 / inlined, 'f'), "f.c", 1, 0})};
    symbol.frames.push_back({"owner", "owner.c", 2, 0});
    const Note note = to_notes(SymbolsNote{{symbol}}).at(0);
    EXPECT_LT(line_bytes(note), 65536);
    const std::vector<SourceFrame> frames = from_note<SymbolsNote>(note).symbols.at(0).frames;
    EXPECT_THAT(frames.front().function, testing::StartsWith("ffff"));
    EXPECT_EQ(frames.back(), symbol.frames.back());
  }
}

TEST(Notes, AHugeCommandLineIsCutToFitAndSaysSo) {
  ProcessNote process;
  process.argv.assign(20000, "object.o");
  const Note note = to_note(process);
  EXPECT_LT(line_bytes(note), 65536);
  EXPECT_EQ(from_note<ProcessNote>(note).argv.front(), "object.o");
  EXPECT_EQ(from_note<ProcessNote>(note).argv.back(), "...");
}

}  // namespace
}  // namespace tinyprof::test
