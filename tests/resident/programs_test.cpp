// Records programs whose resident memory is known, and reads the reports as a user would.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <sstream>

#include "tests/support/json_lines.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

constexpr double mib = 1 << 20;

auto about(double bytes, double share = 0.05) { return testing::DoubleNear(bytes, bytes * share); }

class Resident : public testing::Test {
 protected:
  // Gives the program's output.
  std::string record(const std::string& name, const std::string& flags = "--preload") {
    return sandbox.must("tinyprof-run -o r " + flags + " -- $BUILD/tests/known_rss " + name);
  }

  // Every report is held to the rule that its parts add up.
  void report(const std::string& flags = "--at ready") {
    rows = json_lines(sandbox.must("tinyprof-analyze resident r --format jsonl " + flags));
    ASSERT_EQ(rows.at(0)["kind"], "resident");
    double sum = 0;
    for (const json& bytes : rows[0]["parts"]) sum += bytes.get<double>();
    EXPECT_EQ(sum, total("rss_bytes"));
  }

  double total(const char* key) { return rows.at(0).at(key); }
  double part(const char* key) { return rows.at(0).at("parts").at(key); }
  double untouched(const char* key) { return rows.at(0).at("untouched").at(key); }
  double maxrss() { return 1024 * json::parse(sandbox.read("r/run.json")).at("maxrss_kib").get<double>(); }

  json largest_cause(const std::string& of) {
    const auto found = std::ranges::find_if(rows, [&](const json& row) { return row.value("part", "") == of; });
    return found == rows.end() ? json::object() : *found;
  }

  void expect_explained(const std::string& command) {
    sandbox.must("tinyprof-run -o r --preload -- " + command);
    for (const char* at : {"--at exit", "--at peak"}) {
      report(at);
      EXPECT_LE(part("unexplained"), 0.02 * total("rss_bytes")) << at;
    }
    EXPECT_THAT(total("rss_bytes"), about(maxrss(), 0.1));
  }

  Sandbox sandbox;
  std::vector<json> rows;
};

TEST_F(Resident, ScatteredSurvivorsPinTheirPages) {
  EXPECT_LT(std::stod(record("survivors")), 0.1 * mib);
  report();
  EXPECT_THAT(part("heap_live"), about(8192 * 248));
  EXPECT_THAT(part("heap_overhead"), about(8192 * 8));
  EXPECT_THAT(part("heap_free"), about(30 * mib));
  EXPECT_THAT(total("pinned_bytes"), about(30 * mib));
  EXPECT_LT(total("returnable_bytes"), 0.1 * mib);
  EXPECT_EQ(part("unexplained"), 0);
  EXPECT_EQ(largest_cause("heap_free")["function"], "make_survivor");

  for (const std::string flags : {"", "--at ready", "--at exit --group thread"}) {
    const json site = json_lines(sandbox.must("tinyprof-analyze top r --by pinned --format jsonl " + flags)).at(1);
    EXPECT_THAT(site["value"].get<double>(), about(30 * mib)) << flags;
  }
  EXPECT_LT(json_lines(sandbox.must("tinyprof-analyze top r --by pinned --since ready --format jsonl")).at(0)["total"],
            mib);

  const std::string overview = sandbox.must("tinyprof-analyze r");
  EXPECT_THAT(overview, testing::ContainsRegex("(29|30)\\.[0-9] MiB is free heap"));
  const std::string advised = sandbox.must("eval \"$(tinyprof-analyze r | sed -n 's/^  See: //p')\"");
  EXPECT_THAT(advised, HasSubstr("pinned by make_survivor"));
}

TEST_F(Resident, WholeFreePagesAreWhatMallocTrimReturns) {
  const double returned = std::stod(record("sparse_survivors"));
  report();
  EXPECT_THAT(total("pinned_bytes"), about(3.75 * mib));
  EXPECT_THAT(total("returnable_bytes"), about(28 * mib));
  EXPECT_THAT(total("returnable_bytes"), about(returned));
  report("--at exit");
  EXPECT_LT(total("returnable_bytes"), 0.1 * mib);
}

TEST_F(Resident, EachThreadArenaIsShown) {
  const double returned = std::stod(record("arenas"));
  report();
  int thread_arenas = 0;
  for (const json& row : rows) {
    if (row["kind"] != "resident_arena" || row["main"]) continue;
    ++thread_arenas;
    EXPECT_THAT(row["pinned_bytes"].get<double>(), about(1.875 * mib));
    EXPECT_THAT(row["returnable_bytes"].get<double>(), about(2 * mib));
  }
  EXPECT_EQ(thread_arenas, 8);
  EXPECT_THAT(total("returnable_bytes"), about(returned));
  EXPECT_EQ(part("unexplained"), 0);
}

TEST_F(Resident, FreePagesBelowACachedChunkAreReturnable) {
  const double returned = std::stod(record("cached_tops"));
  report();
  EXPECT_THAT(total("returnable_bytes"), about(32 * mib));
  EXPECT_THAT(total("returnable_bytes"), about(returned));
}

TEST_F(Resident, TheTopOfAThreadArenaIsNotReturnable) {
  EXPECT_LT(std::stod(record("arena_tops")), mib);
  report();
  EXPECT_THAT(total("retained_bytes"), about(32 * mib));
  EXPECT_LT(total("returnable_bytes"), mib);
}

TEST_F(Resident, WhatIsReturnableFollowsTheSettingsOfTheThreadCache) {
  for (const std::string tunables : {"tcache_count=16", "tcache_count=0", "tcache_max=200", "tcache_count=100000",
                                     "tcache_count=100:glibc.malloc.mxfast=0"}) {
    const double returned =
        std::stod(record("scattered_cache", "--preload --force --env GLIBC_TUNABLES=glibc.malloc." + tunables));
    report();
    EXPECT_NEAR(total("returnable_bytes"), returned, 0.1 * mib) << tunables;
    EXPECT_THAT(rows[0]["missing"], testing::IsEmpty()) << tunables;
  }
  EXPECT_THAT(sandbox.must("tinyprof-analyze resident r --at ready"), HasSubstr("a chunk in a thread's cache"));
}

// With no huge pages in the kernel's pool, glibc maps ordinary ones, but keeps the layout.
TEST_F(Resident, ArenasAreFoundInTheLayoutsForHugePages) {
  for (const std::string mode : {"1", "2"}) {
    SCOPED_TRACE(mode);
    const std::string flags = "--preload --force --env GLIBC_TUNABLES=glibc.malloc.hugetlb=" + mode;
    for (const char* name : {"free_top", "sparse_survivors", "arenas"}) {
      const double returned = std::stod(record(name, flags));
      report();
      EXPECT_NEAR(total("returnable_bytes"), returned, 0.1 * mib) << name;
    }
    EXPECT_EQ(std::ranges::count_if(rows, [](const json& row) { return row["kind"] == "resident_arena"; }), 9);
  }
}

TEST_F(Resident, GrowthCountsWhatBrkAndMprotectTook) {
  for (const char* name : {"survivors", "arenas"}) {
    record(name, "--preload --force");
    const auto top = json_lines(sandbox.must("tinyprof-analyze top r --by growth --format jsonl"));
    EXPECT_THAT(top.at(0)["total"].get<double>(), about(32 * mib)) << name;
  }
}

TEST_F(Resident, ThePredictionHoldsForPython) {
  const double returned =
      std::stod(sandbox.must("tinyprof-run -o r --preload -- /usr/bin/python3 $FIXTURES/resident/trim.py"));
  report();
  EXPECT_GT(returned, 10 * mib);
  EXPECT_THAT(total("returnable_bytes"), about(returned, 0.1));
}

TEST_F(Resident, ABlockThatIsNeverWrittenIsShownApart) {
  record("untouched");
  report();
  EXPECT_THAT(part("heap_live"), about(16 * mib));
  EXPECT_THAT(untouched("heap"), about(320 * mib));
  EXPECT_EQ(largest_cause("untouched_heap")["function"], "untouched");
  EXPECT_THAT(sandbox.must("tinyprof-analyze r"), HasSubstr("320.0 MiB is allocated but untouched"));
}

TEST_F(Resident, OnlyTheTouchedPagesOfAMappingCount) {
  record("partly_touched");
  report();
  EXPECT_EQ(part("mappings"), 32 * mib);
  EXPECT_EQ(untouched("mappings"), 96 * mib);
  EXPECT_EQ(largest_cause("mappings")["function"], "map");
}

TEST_F(Resident, AReservedTerabyteIsNeitherResidentNorUntouched) {
  record("terabyte");
  report();
  EXPECT_EQ(part("mappings"), 16 * mib);
  EXPECT_EQ(untouched("mappings"), 0);
  EXPECT_THAT(total("reserved_bytes"), about(mib * mib));
}

TEST_F(Resident, DiscardedPagesLeaveAndThePeakStillHasThem) {
  record("dontneed");
  report();
  EXPECT_EQ(part("mappings"), 16 * mib);
  EXPECT_THAT(part("heap_live"), about(8 * mib));
  report("--at peak");
  EXPECT_EQ(part("mappings"), 64 * mib);
  EXPECT_THAT(part("heap_live"), about(32 * mib));
}

TEST_F(Resident, AMappedFileIsNamedWithItsKind) {
  record("mapped_file");
  report();
  const json cause = largest_cause("files");
  EXPECT_EQ(cause["bytes"], 32 * mib);
  EXPECT_EQ(cause["mapping_kind"], "database_file");
  EXPECT_THAT(cause["largest_path"].get<std::string>(), testing::EndsWith("/data.db"));
  EXPECT_EQ(part("mappings"), 0);
}

TEST_F(Resident, WrittenPagesOfAPrivateFileMappingAreToldFromTheFilesOwn) {
  record("written_file");
  for (const char* at : {"--at ready", "--at exit"}) {
    report(at);
    const json cause = largest_cause("written_files");
    EXPECT_EQ(cause["bytes"], 24 * mib) << at;
    EXPECT_EQ(cause["function"], "map_and_read_file");
    EXPECT_THAT(cause["largest_path"].get<std::string>(), testing::EndsWith("/data.db"));
    EXPECT_EQ(largest_cause("files")["bytes"], 8 * mib) << at;
  }
  EXPECT_THAT(sandbox.must("tinyprof-analyze r"), HasSubstr("MiB is private copies of file pages"));
}

TEST_F(Resident, PagesThatAForkCopiedOrFirstTouchedAreToldFromThoseThatItShares) {
  const std::string child = std::to_string(std::stoi(record("forked_writer")));
  for (const char* at : {"ready", "exit"}) {
    report("--pid " + child + " --at " + at);
    EXPECT_THAT(part("copied"), about(32 * mib)) << at;
    EXPECT_THAT(part("inherited"), about(16 * mib)) << at;
    EXPECT_THAT(part("touched_since"), about(8 * mib)) << at;
  }
}

TEST_F(Resident, TheOverviewOfATreeLeadsToThePagesThatItsWorkersCopied) {
  record("copying_workers");
  const std::string overview = sandbox.must("tinyprof-analyze r");
  EXPECT_THAT(overview, testing::ContainsRegex("32\\.[0-9] MiB is pages copied on write"));
  EXPECT_THAT(sandbox.must("eval \"$(tinyprof-analyze r | sed -n 's/^Next: //p')\""),
              HasSubstr("pages copied on write"));
}

TEST_F(Resident, PagesThatAParentLeftBehindWereNotCopied) {
  report("--at ready --pid " + std::to_string(std::stoi(record("orphaned"))));
  EXPECT_THAT(part("inherited"), about(32 * mib));
  EXPECT_LT(part("copied"), mib);
}

TEST_F(Resident, MemoryThatIsFirstTouchedAfterAnAttachIsNotCalledOlder) {
  sandbox.must(R"(source "$FIXTURES/attach/steps.sh"
start "$BUILD/tests/known_rss" touched_later; attach; tell touch; detach; finish; mv recording r)");
  report("--at exit");
  EXPECT_THAT(part("touched_since"), about(24 * mib));
  EXPECT_THAT(part("inherited"), about(8 * mib));
  EXPECT_EQ(part("copied"), 0);
}

TEST_F(Resident, RoundingIsWhatEachAllocatorSaysAndIsNotPinned) {
  for (const std::string library : {"libtcmalloc_minimal.so.4", "libmimalloc.so", "libjemalloc.so.2"}) {
    const double rounding = std::stod(sandbox.must("tinyprof-run -o r --force --preload -- env LD_PRELOAD=" + library +
                                                   " $BUILD/tests/known_rss rounded"));
    report();
    EXPECT_THAT(part("heap_overhead"), about(rounding, 0.005)) << library;
    EXPECT_LT(total("pinned_bytes"), rounding / 10) << library;
  }
}

TEST_F(Resident, UnderAnUnknownAllocatorRoundingIsNotCalledPinned) {
  const double rounding = std::stod(sandbox.must(R"(cp $(cc -print-file-name=libjemalloc.so.2) libother.so
tinyprof-run -o r --preload -- env LD_PRELOAD=./libother.so $BUILD/tests/known_rss rounded)"));
  report();
  EXPECT_THAT(part("heap_rounding_or_free"), about(rounding, 0.1));
  EXPECT_EQ(largest_cause("heap_rounding_or_free")["function"], "make_survivor");
  EXPECT_TRUE(rows[0]["pinned_bytes"].is_null());
  EXPECT_THAT(sandbox.must("tinyprof-analyze resident r"), HasSubstr("size classes are not known"));
}

// See fixtures/resident/heaps.cpp.
class SecondHeap : public Resident {
 protected:
  static constexpr double survivors = 131072.0 / 16;

  void record_heaps(const std::string& command, const std::string& flags = "") {
    std::istringstream(
        sandbox.must("tinyprof-run -o r --force --preload " + flags + " -- $BUILD/tests/resident/heaps_" + command)) >>
        glibc_rounding >> other_rounding;
    report();
  }

  double of_heap(const std::string& allocator, const char* key) {
    const auto row =
        std::ranges::find_if(rows, [&](const json& each) { return each.value("allocator", "") == allocator; });
    return row == rows.end() ? -1 : row->at(key).get<double>();
  }

  std::map<std::string, int> lost() {
    std::map<std::string, int> blocks;
    for (const json& row : json_lines(sandbox.must("tinyprof-analyze top r --by lost --format jsonl"))) {
      if (row["kind"] == "top_site") blocks[row["function"]] += row["blocks"].get<int>();
    }
    return blocks;
  }

  double glibc_rounding = 0;
  double other_rounding = 0;
};

TEST_F(SecondHeap, EachHasItsOwnRoundingFreePagesAndLeaks) {
  for (const std::string allocator : {"mimalloc", "jemalloc"}) {
    SCOPED_TRACE(allocator);
    record_heaps(allocator + " -");
    EXPECT_THAT(of_heap("glibc", "overhead_bytes"), about(glibc_rounding, 0.02));
    EXPECT_THAT(of_heap(allocator, "overhead_bytes"), about(other_rounding, 0.02));
    EXPECT_THAT(of_heap(allocator, "pinned_bytes"), about(survivors * 15 * 112));
    EXPECT_EQ(of_heap(allocator, "returnable_bytes"), 0);
    EXPECT_THAT(total("returnable_bytes"), about(8 * mib));
    // The program's one page, and with mimalloc 3 a few of a table that it maps as it is loaded.
    EXPECT_THAT(part("mappings"), testing::AllOf(testing::Ge(4096), testing::Le(16384)));
    const auto most = testing::AllOf(testing::Ge(90), testing::Le(100));
    EXPECT_THAT(lost(),
                testing::ElementsAre(testing::Pair("lost_in_glibc", most), testing::Pair("lost_in_other_heap", most)));
  }
}

TEST_F(SecondHeap, ABuiltInAllocatorsPagesAreHeapThoughNoSampledBlockLiesThere) {
  record_heaps("jemalloc -", "--sample 1G");
  EXPECT_EQ(part("mappings"), 4096);
}

TEST_F(SecondHeap, WhatAnOperatorNewCarvesIsHeapWithUnknownRounding) {
  for (const std::string source : {"array", "mmap", "chunks"}) {
    SCOPED_TRACE(source);
    record_heaps("new " + source);
    EXPECT_THAT(part("heap_live"), about(survivors * 100 + 16384 * 33, 0.1));
    EXPECT_THAT(part("heap_overhead"), about(glibc_rounding, 0.02));
    EXPECT_THAT(part("heap_rounding_or_free"), about(survivors * (16 * 104 - 100)));
    EXPECT_TRUE(rows[0]["pinned_bytes"].is_null());
    EXPECT_EQ(sandbox.must("tinyprof-analyze resident r --at ready").find("malloc_trim") == std::string::npos,
              source == "chunks");
    EXPECT_THAT(sandbox.must("! tinyprof-analyze top r --by pinned --at ready 2>&1"), HasSubstr("UnknownSizeClasses"));
    EXPECT_THAT(lost(), testing::Each(testing::Key(testing::StartsWith("lost_"))));
  }
}

TEST_F(SecondHeap, AnOperatorNewThatOnlyCallsMallocHasGlibcsRounding) {
  record_heaps("new malloc");
  EXPECT_THAT(part("heap_overhead"), about(glibc_rounding + survivors * 12, 0.02));
  EXPECT_THAT(total("pinned_bytes"), about(survivors * 15 * 112));
}

TEST_F(Resident, TheStacksOfThreadsThatHaveJustStartedAreNeverUnexplained) {
  for (int run = 0; run < 5; ++run) {
    record("idle_threads", "--preload --force");
    const std::string times =
        sandbox.must(R"(tinyprof-analyze resident r --samples | sed -n 's/^sample.*time_ns=\([0-9]*\).*/\1/p' | uniq)");
    ASSERT_NE(times, "");
    std::istringstream lines(times);
    for (std::string time; lines >> time;) {
      report("--at " + time + "ns");
      EXPECT_LT(part("unexplained"), 0.1 * mib) << time;
    }
    EXPECT_THAT(sandbox.must("tinyprof-analyze r"), Not(HasSubstr("unexplained")));
  }
}

TEST_F(Resident, TheOverviewOfALeakDoesNotExplainStartUp) {
  const auto overview_of_leak = [&](const std::string& item) {
    return sandbox.must("tinyprof-run -o r --force --preload -- node -e 'setTimeout(() => { kept = []; " +
                        ("for (let i = 0; i < 100; ++i) kept.push(" + item + ") }, 300)' && tinyprof-analyze r"));
  };
  EXPECT_THAT(overview_of_leak("new Array(40000).fill(0.5)"),
              testing::ContainsRegex("its peak, [^\n]* MiB is in the program's own mappings"));
  // Buffers come from malloc, so here the heap's own figures are the explanation.
  EXPECT_THAT(overview_of_leak("Buffer.alloc(2 << 20, 1)"), Not(HasSubstr("mapped files and code")));
}

TEST_F(Resident, NoSnapshotIsAfterTheEndOfTheRun) {
  for (const char* script : {"tinyprof-run -o r --preload -- true", "tinyprof-run -o r --force -- sleep 0.01",
                             R"(source "$FIXTURES/attach/steps.sh"; rm -r r
start "$BUILD/tests/known_rss" touched_later; attach; detach; finish; mv recording r)"}) {
    sandbox.must(script);
    report("--at exit");
    EXPECT_LE(rows[0]["time_ns"], json::parse(sandbox.read("r/run.json")).at("wall_ns")) << script;
  }
}

TEST_F(Resident, AForkedChildsOwnBlocksAreToldFromWhatItShares) {
  const std::string child = std::to_string(std::stoi(record("forked")));
  report("--at ready --pid " + child);
  EXPECT_THAT(part("inherited"), about(48 * mib));
  EXPECT_THAT(total("shared_anonymous_bytes"), about(48 * mib));
  EXPECT_THAT(part("heap_live"), about(8 * mib));
  EXPECT_LT(part("heap_free"), 0.5 * mib);
  EXPECT_EQ(part("unexplained"), 0);
}

TEST_F(Resident, InheritedSharedPagesAreCalledSoAndAnEmptyHeapGetsNoFigure) {
  const std::string text = sandbox.must(R"(cat >shared.c <<END
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
int main() {
  char* pages = mmap(0, 32 << 20, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (fork() == 0) return !memset(pages, 1, 32 << 20);
  printf("%d", wait(0));
}
END
cc shared.c -o shared && child=$(tinyprof-run --preload -o r -- ./shared)
tinyprof-analyze resident r --at exit --pid $child)");
  EXPECT_THAT(text, testing::ContainsRegex("32\\.[0-2] MiB +anonymous +MAP_SHARED"));
  EXPECT_THAT(text, HasSubstr("with no recorded heap"));
}

TEST_F(Resident, StacksAndStaticDataAreMeasuredWithAndWithoutTheAgent) {
  for (const std::string flags : {"--preload", "--force"}) {
    record("stacks_and_statics", flags);
    report("--at exit");
    EXPECT_THAT(part("stacks"), about(16 * mib)) << flags;
    EXPECT_THAT(part("static_data"), about(16 * mib)) << flags;
    EXPECT_EQ(rows[0]["threads"], 9);
    EXPECT_GE(rows[0]["descriptors"], 3);
  }
}

TEST_F(Resident, StacksThatShareAMappingAreFound) {
  // A static program has no symbols that lead to glibc's lists of threads.
  for (const char* script : {R"(cc -static -w -I"$SOURCE/include" "$FIXTURES/resident/known_rss.c" -o static
tinyprof-run -o r -- ./static guard_regions)",
                             R"(tinyprof-run -o r --force -- "$BUILD/tests/known_rss" guard_regions)",
                             R"(source "$FIXTURES/attach/steps.sh"; rm -r r
start "$BUILD/tests/known_rss" guard_regions; attach; detach; finish; mv recording r)"}) {
    sandbox.must(script);
    report("--at exit");
    EXPECT_THAT(part("stacks"), about(16 * mib)) << script;
  }
}

TEST_F(Resident, MemoryThatNoHookSawIsUnexplained) {
  record("hidden");
  report();
  EXPECT_EQ(part("unexplained"), 16 * mib);
}

TEST_F(Resident, AShortSpikeGetsItsSnapshot) {
  record("spike");
  report("");
  EXPECT_THAT(part("heap_live"), about(64 * mib));
  EXPECT_THAT(total("rss_bytes"), about(maxrss()));
  EXPECT_THAT(total("high_water_bytes"), about(maxrss()));
  EXPECT_THAT(sandbox.must("tinyprof-analyze r"), Not(HasSubstr("See:")));
}

TEST_F(Resident, ThePeakShowsWhatThePagesWereForAndNotThatTheyWereFreed) {
  record("rise_and_free");
  report("");
  EXPECT_THAT(part("heap_live"), about(64 * mib, 0.1));
  report("--at exit");
  EXPECT_THAT(part("heap_free"), about(64 * mib));
}

TEST_F(Resident, AKilledProcessKeepsItsLastSnapshotAndSaysSo) {
  EXPECT_EQ(sandbox.run("tinyprof-run -o r --preload -- $BUILD/tests/known_rss killed").status, 137);
  report("--at exit");
  EXPECT_THAT(part("heap_live"), about(64 * mib));
  EXPECT_THAT(sandbox.must("tinyprof-analyze resident r --at exit"), HasSubstr("there is none at the exit"));
  report("--at " + std::to_string(rows[0]["time_ns"].get<uint64_t>()) + "ns");
  EXPECT_THAT(part("heap_live"), about(64 * mib));
}

TEST_F(Resident, ThePeakOfAKilledProcessIncludesItsLastBurst) {
  EXPECT_EQ(sandbox.run("tinyprof-run -o r -- $BUILD/tests/known_rss killed_in_burst").status, 137);
  report("");
  EXPECT_THAT(total("process_peak_rss_bytes"), about(33 * mib));  // With 1 MiB of libc and the loader.
}

TEST_F(Resident, WithoutTheAgentDescendantsAreSampledAndTheHeapIsNotSplit) {
  sandbox.must("tinyprof-run -o r -- bash -c '$BUILD/tests/known_rss waiting & echo $! >pid; wait'");
  report("--samples --pid " + std::to_string(std::stoi(sandbox.read("pid"))));
  EXPECT_THAT(part("heap_unsplit"), about(32 * mib));
  EXPECT_EQ(rows.back()["kind"], "resident_sample");
  EXPECT_THAT(rows.back()["anonymous_bytes"].get<double>(), about(32 * mib));
  EXPECT_EQ(part("heap_live") + part("heap_free") + part("profiler"), 0);
  EXPECT_TRUE(rows[0]["pinned_bytes"].is_null());
}

TEST_F(Resident, ASampledRunEstimatesTheHeapAndRefusesPinned) {
  sandbox.must("TINYPROF_SAMPLE_SEED=1 tinyprof-run -o r --preload --sample 16K -- $BUILD/tests/known_rss waiting");
  report();
  EXPECT_TRUE(rows[0]["estimated"]);
  EXPECT_THAT(part("heap_live"), about(32 * mib, 0.1));
  EXPECT_THAT(sandbox.run("tinyprof-analyze top r --by pinned").err, HasSubstr("SampledRecording"));
}

TEST_F(Resident, WhereProcRefusesTheReportSaysWhatIsMissing) {
  sandbox.must(
      R"([ "$UID" != 0 ] || unprivileged="setpriv --bounding-set=-sys_ptrace,-dac_override,-dac_read_search,-sys_admin,-perfmon"
                  $unprivileged tinyprof-run -o r --preload -- $BUILD/tests/known_rss secretive)");
  report();
  EXPECT_THAT(part("unexplained"), about(16 * mib));
  EXPECT_THAT(sandbox.must("tinyprof-analyze resident r --at ready"), HasSubstr("missing: /proc refused smaps"));
}

TEST_F(Resident, AMomentThatIsNotInTheRecordingIsRefused) {
  record("untouched");
  const Outcome mark = sandbox.run("tinyprof-analyze resident r --at redy");
  EXPECT_EQ(mark.status, 2);
  EXPECT_THAT(mark.err, testing::AllOf(HasSubstr("UnknownMark"), HasSubstr("such as: ready")));
  EXPECT_THAT(sandbox.run("tinyprof-analyze resident r --at 1h").err, HasSubstr("after this process's end"));
  EXPECT_THAT(sandbox.run("tinyprof-analyze top r --by pinned --at redy").err, HasSubstr("UnknownMark"));
  EXPECT_EQ(sandbox.run("tinyprof-analyze top r --by peak --at exit").status, 2);
}

TEST_F(Resident, NodeIsExplained) { expect_explained("node -e 'Array.from({length: 3e5}, (_, id) => ({id}))'"); }

TEST_F(Resident, JavaIsExplained) { expect_explained("java -version"); }

TEST_F(Resident, JemallocIsExplained) {
  expect_explained("env LD_PRELOAD=libjemalloc.so.2 $BUILD/tests/known_rss waiting");
  EXPECT_THAT(part("heap_live"), about(32 * mib));
  EXPECT_EQ(total("returnable_bytes"), 0);
}

}  // namespace
}  // namespace tinyprof::test
