// What a recording keeps of a kill, and of images that have ended.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "runner/collector/closed_images.h"
#include "runner/resident/growth_schedule.h"
#include "shared/proc/cgroup.h"
#include "tests/support/json_lines.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {
namespace {

using runner::GrowthSchedule;
using testing::HasSubstr;
using testing::Not;

constexpr uint64_t one_mib = 1 << 20;
constexpr uint64_t millisecond = 1'000'000;

// An image whose heap is looked at each millisecond, and flushed at least every 750.
struct SimulatedHeap {
  // Gives the number of flushes for growth.
  int follow(uint64_t milliseconds, const std::function<uint64_t(uint64_t)>& bytes_at) {
    int flushes = 0;
    for (uint64_t elapsed = 0; elapsed < milliseconds; ++elapsed) {
      now += millisecond;
      schedule.set(GrowthSchedule::Measure::heap, bytes_at(elapsed));
      const bool is_due = schedule.is_due(now);
      if (!is_due && now - flushed_ns < 750 * millisecond) continue;
      schedule.flushed(flushed_ns = now, is_due);
      in_file = bytes_at(elapsed);
      flushes += is_due ? 1 : 0;
    }
    return flushes;
  }
  // In 30 ms, and then 15 more pass.
  void burst(uint64_t from, uint64_t to) {
    follow(46, [&](uint64_t time) { return from + (to - from) * std::min<uint64_t>(time, 30) / 30; });
  }

  GrowthSchedule schedule;
  uint64_t now = 0;
  uint64_t flushed_ns = 0;
  uint64_t in_file = 0;
};

TEST(Growth, AHeapThatCreepsOrSwingsIsSeldomFlushedAndItsBurstStillIs) {
  SimulatedHeap heap;
  EXPECT_EQ(heap.follow(100'000, [](uint64_t time) { return time * 100; }), 0);
  heap.burst(10 * one_mib, 300 * one_mib + 1);
  EXPECT_EQ(heap.in_file, 300 * one_mib + 1);
  // Ten minutes, with 800 regular flushes.
  EXPECT_LT(heap.follow(600'000, [](uint64_t time) { return 10 * one_mib + time % 17 * one_mib + time; }), 400);
  heap.burst(10 * one_mib, 200 * one_mib);
  EXPECT_EQ(heap.in_file, 200 * one_mib);
  EXPECT_LT(heap.follow(600'000, [](uint64_t time) { return time % 20'000 * one_mib / 100; }), 400);
  heap.burst(200 * one_mib, 400 * one_mib);
  EXPECT_EQ(heap.in_file, 400 * one_mib);
}

class Kills : public testing::Test, protected Sandbox {
 protected:
  Kills() {
    write("await", "#!/bin/sh\nfor i in $(seq 3000); do \"$@\" && exit; sleep 0.02; done; exit 1\n");
    must(R"(chmod +x await; cc -O1 -g $FIXTURES/recording/burst.c -o burst; mkdir cgroup
            echo 'oom_kill 3' >cgroup/memory.events; echo 104857600 >cgroup/memory.max)");
  }
  // Runs the command until the file has its burst. $runner and $program are then their pids.
  static std::string after_burst(const std::string& flags_and_command) {
    return "rm -rf r pid; TINYPROF_CGROUP_ROOT=$PWD/cgroup TINYPROF_FLUSH_ONLY_GROWTH=1 tinyprof-run -o r " +
           flags_and_command + R"sh( >pid 2>said & runner=$!
        ./await test -s pid; program=$(cat pid)
        ./await sh -c 'test "$(tinyprof-analyze r --format jsonl | grep -om1 "peak_rss_bytes.:[0-9]*" | cut -d: -f2)" -gt 80000000' ||
          { kill -KILL $program; exit 1; }
        )sh";
  }
  // The runner is stopped meanwhile, so that the two are one moment to it however slow the machine is.
  static std::string kill_with_count(int count) {
    return "kill -STOP $runner; ./await sh -c \"! grep -L stopped /proc/$runner/task/*/status | grep -q .\"\n"
           "echo 'oom_kill " +
           std::to_string(count) +
           "' >cgroup/memory.events; kill -KILL $program; kill -CONT $runner; wait $runner || true";
  }
  nlohmann::json receipt() { return nlohmann::json::parse(read("r/run.json")); }
};

TEST_F(Kills, GrowthReachesTheFileWithItsNameAndTheReportKnowsTheLimit) {
  const std::string kill_both = "kill -KILL $runner $program; wait $runner || true";
  must(after_burst("--preload -- ./burst malloc 0") + kill_both);
  const std::string report = must("tinyprof-analyze top r --by leaked");
  EXPECT_THAT(report, HasSubstr("runaway"));
  EXPECT_THAT(report, HasSubstr("near its cgroup's memory limit of 100.0 MiB"));

  must("echo 1048576000 >cgroup/memory.max; " + after_burst("-- ./burst touch 200") + kill_both);
  EXPECT_THAT(must("tinyprof-analyze r"), Not(HasSubstr("memory limit")));
}

TEST_F(Kills, TheOomKillerIsNamedOnlyIfTheCgroupCountedAKill) {
  must(after_burst("--preload -- ./burst malloc 0") + kill_with_count(3));
  EXPECT_EQ(receipt()["signal"], 9);
  EXPECT_EQ(receipt()["oom_killed"], false);
  EXPECT_THAT(read("said") + must("tinyprof-analyze r"), Not(HasSubstr("OOM")));

  must(after_burst("--preload -- ./burst malloc 0") + kill_with_count(4));
  EXPECT_EQ(receipt()["oom_killed"], true);
  EXPECT_THAT(read("said"), HasSubstr("the OOM killer killed burst"));
  EXPECT_THAT(must("tinyprof-analyze r/*.ledger"), HasSubstr("the command was killed by the OOM killer"));
  EXPECT_EQ(json_lines(must("tinyprof-analyze top r --format jsonl")).at(0)["oom_killed"], true);
}

TEST_F(Kills, AChildThatTheOomKillerTookIsNamedWithNoAgentToo) {
  must(after_burst("-- sh -c './burst touch 0; true'") + kill_with_count(4));
  EXPECT_EQ(receipt()["oom_killed"], false);
  EXPECT_EQ(receipt()["processes"].back()["oom_killed"], true);
  EXPECT_THAT(must("tinyprof-analyze r"), HasSubstr("killed: the OOM killer killed process " + read("pid")));
}

TEST(Cgroups, TheNearestCountAndTheLowestLimitAreRead) {
  const Sandbox root;
  root.must(R"(mkdir -p a/b/c memory/x; echo 500 >a/memory.max; echo max >a/b/memory.max
               printf 'oom 9\noom_kill 2\noom_group_kill 1\n' >a/b/memory.events
               printf 'oom_kill_disable 0\nunder_oom 0\noom_kill 7\n' >memory/x/memory.oom_control
               echo 9223372036854771712 >memory/x/memory.limit_in_bytes)");
  const auto version2 = proc::MemoryCgroup::open("0::/a/b/c\n", root.path()).value_or(proc::MemoryCgroup());
  EXPECT_EQ(version2.oom_kills(), 2);
  EXPECT_EQ(version2.limit_bytes(), 500);
  const auto version1 =
      proc::MemoryCgroup::open("5:pids:/y\n4:cpu,memory:/x\n0::/a/b\n", root.path()).value_or(proc::MemoryCgroup());
  EXPECT_EQ(version1.oom_kills(), 7);
  EXPECT_EQ(version1.limit_bytes(), std::nullopt);
  EXPECT_FALSE(proc::MemoryCgroup::open("0::/../a/b\n", root.path()));
}

TEST(ClosedImages, AForgottenImageLeavesTheListAndStaysInThePeak) {
  const Sandbox sandbox;
  const runner::Folder folder(sandbox.path());
  runner::ClosedImages closed(folder);
  // Each has 1 MiB, and lives while the next three begin. Two have 10 MiB, and live at the same time.
  constexpr uint32_t count = 1000;
  for (uint32_t image = 1; image <= count; ++image) {
    ledger::ProcessNote process;
    process.image = image;
    ledger::SampleNote sample;
    sample.rss = sample.anonymous = image == 255 || image == 258 ? 10 * one_mib : one_mib;
    sample.profiler.emplace();
    ledger::RssHistory history;
    history.add(process);
    history.start(image * millisecond);
    history.add(image * millisecond, sample);
    history.end((image + 3) * millisecond + 1);
    Receipt::Process entry;
    entry.identity() = process;
    closed.add(entry, history);
  }
  const auto peak = [&] { return closed.peak_rss({}).value_or(ledger::PeakRss()).bytes; };
  EXPECT_EQ(peak(), 22 * one_mib);

  for (uint32_t image = 2; image < count; ++image)
    closed.forget(image, [] { return runner::ClosedImages::Histories(); });
  EXPECT_EQ(peak(), 22 * one_mib);
  const auto after = [&](uint32_t image) { return closed.entry_after(image).value_or(runner::ClosedImages::Entry()); };
  EXPECT_EQ(process_from_text(after(0).text).image, 1);
  EXPECT_EQ(process_from_text(after(1).text).image, count);
  EXPECT_FALSE(closed.entry_after(count));
  EXPECT_EQ(sandbox.must("ls -A"), "");
}

}  // namespace
}  // namespace tinyprof::test
