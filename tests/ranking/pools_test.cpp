// Reports on memory that the heap's blocks do not explain: that of pools, and of an allocator that was not seen.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/analyzing.h"

namespace tinyprof {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;

// See fixtures/names/pools.c for the arithmetic.
class Pools : public test::Analyzing {
 protected:
  void build_pools(const std::string& flags = "-g") const {
    box.must("cc -O1 -pthread " + flags + " $FIXTURES/names/pools.c -o pools");
  }
};

TEST_F(Pools, TopChargesEachCostToThePoolsCallerEvenWhenTheHeapIsSampled) {
  build_pools();
  for (const char* flags : {"--preload", "--preload --sample 4M"}) {
    record_as("r", "./pools 500", flags);
    const std::string top = "top r --pool buffers --by ";
    EXPECT_THAT(values(top + "leaked"), ElementsAre(Pair("drop_on_error", 500 * 4096), Pair("log_lines", 100)));
    EXPECT_THAT(values(top + "peak"),
                ElementsAre(Pair("batch", 600 * 4096), Pair("drop_on_error", 400 * 4096), Pair("log_lines", 100)));
    EXPECT_THAT(values(top + "calls --group function"),
                ElementsAre(Pair("batch", 3000), Pair("drop_on_error", 500), Pair("log_lines", 8)));
    EXPECT_THAT(values(top + "temporary"), ElementsAre(Pair("log_lines", 7), Pair("batch", 5)));
    EXPECT_THAT(values(top + "bytes --group function --thread logger"), ElementsAre(Pair("log_lines", 800)));
    EXPECT_THAT(values(top + "leaked --block-size ..1K"), ElementsAre(Pair("log_lines", 100)));
    EXPECT_THAT(values(top + "calls --since parsing"), IsEmpty());
    EXPECT_EQ(rows(top + "net --since peak", "top").at(0)["total"], (500 - 400 - 600) * 4096);
    EXPECT_EQ(rows(top + "peak", "top").at(0)["pool"], "buffers");
    EXPECT_THAT(
        analyze(top + "leaked").out,
        AllOf(Not(HasSubstr("sampled")), HasSubstr("Next: tinyprof-analyze top r --by leaked --pool buffers ")));
  }
}

TEST_F(Pools, AResetEndsBlocksAndImagesAddUp) {
  build_pools("-g0");  // The pool's own function is then known only by its callers.
  record_as("r", "sh -c './pools 100; ./pools 200'");
  EXPECT_THAT(values("top r --pool buffers --by leaked"),
              ElementsAre(Pair("drop_on_error", 300 * 4096), Pair("log_lines", 200)));
  for (const auto& [cost, total] : {std::pair("calls", 20), {"peak", 50}, {"leaked", 0}, {"temporary", 0}}) {
    EXPECT_EQ(rows(std::string("top r --pool scratch --by ") + cost, "top").at(0)["total"], total) << cost;
  }
}

TEST_F(Pools, DiffCheckAndTheExportsTakeAPoolToo) {
  build_pools();
  record_as("few", "./pools 100");
  record_as("many", "./pools 300");
  const nlohmann::json changed = rows("diff few many --pool buffers --by leaked", "diff_site").at(0);
  EXPECT_EQ(changed["function"], "drop_on_error");
  EXPECT_EQ(changed["leaked_delta"], 200 * 4096);
  EXPECT_EQ(analyze("check few --pool buffers --max-leaked 409700").status, 0);
  EXPECT_EQ(analyze("check few --pool buffers --max-leaked 409699").status, 1);
  EXPECT_EQ(analyze("check many --baseline few --pool buffers").status, 1);
  EXPECT_EQ(analyze("check many --baseline few --pool scratch").status, 0);
  EXPECT_THAT(analyze("export few --to folded --cost leaked --pool buffers -o -").out,
              ContainsRegex("main;drop_on_error;take[^ ]* 409600\n"));

  expect_refusal("top few --pool buffer", R"(there is no pool "buffer"; the recording has "buffers", "scratch")");
  expect_refusal("top few --pool malloc", "UnknownPool");
  expect_refusal("top few --pool buffers --by lost", "the scan follows only the heap's blocks");
  expect_refusal("diff few many --pool buffers --by resident", "is measured in pages");
  expect_refusal("check few --pool buffers --max-lost 0", "does not go with the cost lost");
  expect_refusal("check few --pool buffers --max-rss 1G", "does not go with --pool");
  expect_refusal("export few --pool buffers --to html -o page.html", "not with --to html");
}

TEST_F(Pools, TheHeapsReportsLeadToAPoolThatHoldsMuch) {
  build_pools();
  record_as("r", "./pools 500", "--preload --scan off");
  EXPECT_THAT(values("r", "overview_pool_site"),
              ElementsAre(Pair("drop_on_error", 500 * 4096), Pair("batch", 600 * 4096)));
  const std::string next = "Next: tinyprof-analyze top r --by leaked --pool buffers\n";
  EXPECT_THAT(analyze("r").out, AllOf(ContainsRegex("drop_on_error +pools.c:[0-9]+ +live at the end"), EndsWith(next)));
  EXPECT_THAT(analyze("top r --by leaked").out, AllOf(HasSubstr("only whoever refilled it"), EndsWith(next)));
  EXPECT_EQ(rows("top r --by leaked", "top_pool_refills").at(0)["value"], 5 << 20);
  EXPECT_THAT(analyze("top r --by mapped").out, Not(HasSubstr("pool \"")));

  record_as("little", "./pools 0");
  EXPECT_THAT(analyze("little").out, Not(HasSubstr("Top sites in the pool")));
}

TEST_F(Pools, APoolThatIsNamedByItsFunctionsIsRankedLikeAnAnnotatedOne) {
  build_pools("-g0 -DTINYPROF_DISABLE");
  box.must(R"(TINYPROF_OPTIONS="--pool 'alloc=take, size=2, free=give, block=2' --debug-dir ." )"
           "TINY_PROFILE_ALLOCATIONS_PATH=r LD_PRELOAD=$BUILD/lib/tinyprof/libtinyprof.so ./pools 100");
  EXPECT_THAT(values("top r --pool take --by leaked"),
              ElementsAre(Pair("drop_on_error", 100 * 4096), Pair("log_lines", 100)));
}

TEST_F(Pools, APoolsFunctionsMayBeInMiniDebugInfo) {
  build_pools("-g0 -DTINYPROF_DISABLE");
  box.must(
      "$FIXTURES/names/mini-debug-info pools\n"
      "tinyprof-run --preload --pool alloc=take,size=2,free=give,block=2 -o r -- ./pools 100");
  EXPECT_THAT(values("top r --pool take --by leaked"),
              ElementsAre(Pair("drop_on_error", 100 * 4096), Pair("log_lines", 100)));
}

// The runner sees a stripped program, and the analyzer has its names. tcmalloc moves the break, and jemalloc maps.
TEST_F(Pools, AnUnseenAllocatorsResidentPagesGoToItsCaller) {
  box.must("cc -O1 -g -c $FIXTURES/names/hoard.c && mkdir debug");
  for (const std::string archive : {"libtcmalloc_minimal.a", "libjemalloc_pic.a"}) {
    box.must("c++ -pthread hoard.o -l:" + archive +
             " -Wl,--exclude-libs,ALL -o debug/hoard && strip debug/hoard -o hoard");
    record_as("r", "./hoard");
    EXPECT_THAT(values("top r --by resident --debug-dir debug --top 1"),
                ElementsAre(Pair("load_rows", testing::Gt(32 << 20))))
        << archive;
  }
  EXPECT_EQ(values("r --debug-dir debug", "overview_site").at(0).first, "load_rows");
  for (const char* report : {"r", "top r"})
    EXPECT_THAT(analyze(report).out, EndsWith("Next: tinyprof-analyze top r --by resident\n"));
}

}  // namespace
}  // namespace tinyprof
