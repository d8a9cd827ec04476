// The costs, with windows, sampling and annotated allocators, on ledgers whose answers are plain arithmetic.
#include <fmt/core.h>

#include "tests/analyzer/analyzer_fixture.h"

namespace tinyprof::test {
namespace {

class Costs : public AnalyzerTest {};

const std::string by_new = " layer=logical_allocator producer=process allocator_id=1";
const std::string by_arena = " layer=logical_allocator producer=arena allocator_id=3";
const std::string pages = " layer=physical_page producer=sys_memory allocator_id=2";
const std::string arena_declared = "allocator label=parser" + by_arena;

TEST_F(Costs, EachHeapCostGoesToItsStack) {
  given(own_ledger({
      "alloc len=100 allocation_id=1 stack_id=1 operation_id=1",
      "alloc len=30 allocation_id=2 stack_id=2 operation_id=3 parent_operation_id=2",
      "alloc len=30 allocation_id=3 stack_id=2 operation_id=2" + by_new,
      "free len=30 old_len=30 allocation_id=2 stack_id=4 operation_id=5 parent_operation_id=4",
      "free len=30 old_len=30 allocation_id=3 stack_id=4 operation_id=4" + by_new,
      "remap len=120 old_len=100 allocation_id=1 stack_id=3 operation_id=6",
      "alloc len=999 succeeded=false stack_id=4 operation_id=7",
  }));
  EXPECT_EQ(folded("calls"), "main;one 1\nmain;three 1\nmain;two 1\n");
  EXPECT_EQ(folded("bytes"), "main;one 100\nmain;three 120\nmain;two 30\n");
  EXPECT_EQ(folded("peak"), "main;one 100\nmain;two 30\n");
  EXPECT_EQ(folded("leaked"), "main;three 120\n");
  EXPECT_EQ(folded("temporary"), "main;two 1\n");
  EXPECT_THAT(overview(), HasFields(R"({"calls":3,"bytes":250,"peak_bytes":130,"leaked_bytes":120})"));
}

TEST_F(Costs, OnlyItsOwnThreadStopsABlockFromBeingTemporary) {
  given(own_ledger({"alloc len=1 allocation_id=1 thread=7 stack_id=1 operation_id=1",
                    "alloc len=1 allocation_id=2 thread=8 stack_id=2 operation_id=2",
                    "alloc len=1 allocation_id=3 thread=8 stack_id=3 operation_id=3",
                    "free len=1 allocation_id=1 thread=8 stack_id=4 operation_id=4",
                    "free len=1 allocation_id=2 thread=8 stack_id=4 operation_id=5"}));
  EXPECT_EQ(folded("temporary"), "main;one 1\n");
}

TEST_F(Costs, MappingsAreRangesThatCanBeCutMovedAndMappedOver) {
  given(own_ledger({
      "map call=mmap address=40960 len=40960 stack_id=1 operation_id=1" + pages,
      "unmap call=munmap address=49152 len=8192 old_len=8192 stack_id=4 operation_id=2" + pages,
      "map call=mmap address=40960 len=4096 stack_id=2 operation_id=3" + pages,
      "remap call=mremap old_address=77824 old_len=4096 address=409600 len=12288 stack_id=3 operation_id=4" + pages,
      "map call=mmap len=4096 succeeded=false stack_id=4 operation_id=5" + pages,
  }));
  EXPECT_EQ(folded("mappings"), "main;one 1\nmain;three 1\nmain;two 1\n");
  EXPECT_EQ(folded("mapped"), "main;one 24576\nmain;three 12288\nmain;two 4096\n");
}

// A periodic snapshot is taken before the collector's round, and written after the round's events.
TEST_F(Costs, AStackThatIsUnmappedBetweenASnapshotAndItsNoteIsStillAStack) {
  const auto parts_with_munmap_at = [&](const std::string& time) {
    given(own_ledger({
        "map call=mmap address=40960 len=40960 page_flags=131106 stack_id=1 operation_id=1 time_ns=1000" + pages,
        "unmap call=munmap address=40960 len=40960 old_len=40960 stack_id=2 operation_id=2 time_ns=" + time + pages,
        note("memory_snapshot",
             R"({"cause":"periodic","waiter":0,"regions":[[10,10,2,"rw-p","anonymous",""]],)"
             R"("present":[[18,2]],"more":false})",
             "time_ns=3000"),
    }));
    return rows("resident l.jsonl", "resident").at(0).at("parts");
  };
  EXPECT_THAT(parts_with_munmap_at("3000"), HasFields(R"({"stacks":8192,"unexplained":0})"));
  EXPECT_THAT(parts_with_munmap_at("2000"), HasFields(R"({"stacks":0,"unexplained":8192})"));
}

TEST_F(Costs, GrowthIsWhatTheAllocatorMadeUsable) {
  given(own_ledger({
      "map call=brk address=8192 len=135168 stack_id=1 operation_id=3 parent_operation_id=2" + pages,
      "alloc len=8 allocation_id=1 stack_id=1 operation_id=2 parent_operation_id=1",
      "alloc len=8 allocation_id=2 stack_id=1 operation_id=1" + by_new,
      "map call=mmap address=1048576 len=1048576 stack_id=2 operation_id=5 parent_operation_id=4" + pages,
      "protect call=mprotect protection=3 address=1048576 len=8192 stack_id=2 operation_id=6 parent_operation_id=4" +
          pages,
      "alloc len=8 allocation_id=3 stack_id=2 operation_id=4",
  }));
  EXPECT_EQ(folded("growth"), "main;one 135168\nmain;two 8192\n");
  EXPECT_EQ(folded("mappings"), "");
}

TEST_F(Costs, AnArenasBytesCountOnceAndItsGrowthShowsInThePeak) {
  given(own_ledger({
      arena_declared,
      "alloc len=1000 allocation_id=1 stack_id=1 operation_id=2 parent_operation_id=1",
      "alloc len=10 allocation_id=2 stack_id=2 operation_id=1" + by_arena,
      "release len=10 old_len=10 allocation_id=2 stack_id=2 operation_id=3" + by_arena,
      "lifecycle operation_id=3" + by_arena,
      // It outgrows its first chunk, takes another with `new`, and only then gives the first back.
      "alloc len=4000 allocation_id=3 stack_id=1 operation_id=6 parent_operation_id=5",
      "alloc len=4000 allocation_id=4 stack_id=1 operation_id=5 parent_operation_id=4" + by_new,
      "free len=1000 old_len=1000 allocation_id=1 stack_id=1 operation_id=7 parent_operation_id=4",
      "alloc len=1500 allocation_id=5 stack_id=2 operation_id=4" + by_arena,
  }));
  EXPECT_THAT(overview(), HasFields(R"({"calls":2,"bytes":5000,"peak_bytes":5000,"leaked_bytes":4000})"));
  EXPECT_THAT(rows("l.jsonl", "overview_allocator"),
              testing::ElementsAre(HasFields(R"({"label":"parser","producer":"arena","calls":2,"requested_bytes":1510,
                  "peak_requested_bytes":1500,"backing_bytes":5000,"peak_backing_bytes":5000,"retained_bytes":2500})")));
  EXPECT_THAT(root_totals(), HasFields(R"({"roots":2,"root_requested_bytes":1510,"backing_requested_bytes":6000,
                                           "max_depth":2})"));
}

TEST_F(Costs, AnArenaInABufferFromMallocAddsNothingToTheHeap) {
  given(own_ledger({arena_declared, "alloc len=1000 allocation_id=1 stack_id=1 operation_id=1",
                    "alloc len=600 allocation_id=2 stack_id=2 operation_id=2" + by_arena}));
  EXPECT_THAT(overview(), HasFields(R"({"calls":1,"bytes":1000,"peak_bytes":1000})"));
}

TEST_F(Costs, AnAllocatorMayTakeItsMemoryFromAnotherOrFromTheKernel) {
  const std::string by_pool = " layer=logical_allocator producer=pool allocator_id=4";
  given(own_ledger({arena_declared, "allocator label=nodes" + by_pool,
                    "map call=mmap address=8192 len=8192 stack_id=1 operation_id=3 parent_operation_id=2" + pages,
                    "alloc len=512 allocation_id=1 stack_id=2 operation_id=2 parent_operation_id=1" + by_arena,
                    "alloc len=16 allocation_id=2 stack_id=3 operation_id=1" + by_pool}));
  EXPECT_THAT(rows("l.jsonl", "overview_allocator"),
              testing::ElementsAre(HasFields(R"({"label":"parser","requested_bytes":512,"backing_bytes":8192})"),
                                   HasFields(R"({"label":"nodes","requested_bytes":16,"backing_bytes":512})")));
  EXPECT_THAT(text("l.jsonl"), HasSubstr("nodes"));
}

TEST_F(Costs, SinceAndUntilGiveWhatGrewBetweenTwoMomentsAndStayed) {
  given(own_ledger({
      "alloc len=1 allocation_id=1 time_ns=1000 stack_id=1 operation_id=1",
      mark("warm", "time_ns=2000"),
      "alloc len=10 allocation_id=2 time_ns=3000 stack_id=2 operation_id=2",
      "alloc len=100 allocation_id=3 time_ns=4000 stack_id=3 operation_id=3",
      "free len=1 allocation_id=1 time_ns=4000 stack_id=4 operation_id=4",
      mark("done", "time_ns=5000"),
      "free len=100 allocation_id=3 time_ns=6000 stack_id=4 operation_id=5",
      "alloc len=1000 allocation_id=4 time_ns=7000 stack_id=4 operation_id=6",
  }));
  for (const std::string window :
       {"--since warm --until done", "--since 3us --until 4us", "--since warm --until 5us"}) {
    EXPECT_THAT(overview("l.jsonl " + window),
                HasFields(R"({"calls":2,"peak_bytes":110,"held_bytes":110,"leaked_bytes":10})"))
        << window;
  }
  EXPECT_EQ(folded("leaked", "l.jsonl --since done"), "main;four 1000\n");
  EXPECT_THAT(root_totals("l.jsonl --until warm"), HasFields(R"({"roots":1,"window_until_mark":"warm"})"));
  expect_refusal("l.jsonl --since done --until warm", "l.jsonl: UnknownMarkWindow");
}

TEST_F(Costs, AFreeOfABlockFromBeforeAnAttachIsCountedAndIsNoError) {
  given(own_ledger({"free tracked=false address=64 stack_id=1 operation_id=1",
                    "free tracked=false address=96 stack_id=1 operation_id=3 parent_operation_id=2",
                    "free tracked=false address=96 stack_id=1 operation_id=2" + by_new,
                    "alloc len=8 allocation_id=1 stack_id=2 operation_id=4"},
                   {.origin = "attach"}));
  EXPECT_THAT(overview(), HasFields(R"({"integrity":"complete","untracked_frees":2,"leaked_bytes":8})"));
  EXPECT_THAT(text("l.jsonl"), HasSubstr("2 frees of blocks from before the attach"));
}

TEST_F(Costs, ASampledBlockStandsForThoseThatWereSkipped) {
  given(own_ledger({"alloc len=1024 allocation_id=1 stack_id=1 operation_id=1",
                    "alloc len=1048576 allocation_id=2 stack_id=2 operation_id=2",
                    "map call=brk address=8192 len=4096 stack_id=3 operation_id=4 parent_operation_id=3" + pages,
                    "alloc len=16 tracked=false stack_id=3 operation_id=3"},
                   {.sample_bytes = 1024}));
  // 1024 / (1 - 1/e) is 1619.9. A block far above the interval is always sampled, and an unsampled parent is no block.
  EXPECT_EQ(folded("bytes"), "main;one 1620\nmain;two 1048576\n");
  EXPECT_EQ(folded("growth"), "main;three 4096\n");
  EXPECT_THAT(overview(),
              HasFields(R"({"integrity":"complete","estimated":true,"sample_bytes":1024,"temporary":null})"));
  for (const std::string report : {"overview", "validate", "processes", "operations --layer physical"}) {
    EXPECT_THAT(text(report + " l.jsonl"), HasSubstr("estimates from one sample every 1.0 KiB")) << report;
  }
  for (const std::string report : {"roots", "allocations", "export --to folded --cost temporary -o -"}) {
    expect_refusal(report + " l.jsonl", "l.jsonl: SampledRecording");
  }
}

}  // namespace
}  // namespace tinyprof::test
