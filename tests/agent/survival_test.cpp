// The program and the recording outlive each other's faults, at any scale, with or without the runner.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/agent/recording.h"

namespace tinyprof::test {
namespace {

using testing::HasSubstr;

class Survival : public testing::Test {
 protected:
  void build(const std::string& name) {
    sandbox.must("cc -O1 -g -pthread $FIXTURES/recording/" + name + ".c -o " + name);
  }

  Sandbox sandbox;
  Recording recording{sandbox, "r"};
  const std::string preload = "LD_PRELOAD=$BUILD/lib/tinyprof/libtinyprof.so ";
};

TEST_F(Survival, TheAgentExportsImportsAndNeedsOnlyWhatItsListAllows) {
  EXPECT_EQ(sandbox.must(R"(agent=$BUILD/lib/tinyprof/libtinyprof.so; export LC_ALL=C
                            { readelf -d $agent | sed -n 's/.*NEEDED.*\[\(.*\)\]/needs \1/p'
                              nm -D $agent | sed -n 's/.* U /imports /p; s/.* w /may import /p; s/.* [A-Z] /exports /p'; } | sort)"),
            sandbox.must("cat $SOURCE/tests/agent/linkage.txt"));
}

// An initialiser that ran with the constructors would overwrite what an earlier hook has stored.
TEST_F(Survival, TheAgentHasOneConstructorAndNoVariableNeedsAnother) {
  EXPECT_EQ(sandbox.must("readelf -d $BUILD/lib/tinyprof/libtinyprof.so | awk '/INIT_ARRAYSZ/ { print $3 / 8 }'"),
            "1\n");
}

TEST_F(Survival, TheProgramSeesItsOwnEnvironmentAndDescriptors) {
  const std::string look = "sh -c 'env; ls /proc/self/fd'";
  for (const char* variables : {"A=1", "LD_PRELOAD=libm.so.6 A=1"}) {
    const std::string with = std::string("env -i PATH=\"$PATH\" ") + variables + " ";
    const std::string runner = with + "tinyprof-run --preload --force -o r -- ";
    EXPECT_EQ(sandbox.must(runner + look), sandbox.must(with + look));
  }
}

TEST_F(Survival, TwoThousandProcessesLoseNothing) {
  build("many");
  sandbox.must("ulimit -n 1024; tinyprof-run --preload -o r -- ./many processes 2000");
  EXPECT_EQ(recording.in("leak_one", "calls"), 2000);
  EXPECT_EQ(recording.overview()["integrity"], "complete");
  EXPECT_EQ(recording.overview()["processes"], 2001);
}

TEST_F(Survival, MoreProcessesAreAliveThanTheRunnerMayHaveDescriptors) {
  sandbox.write("crowd.sh", R"(mkfifo gate; exec 3<>gate 4<gate
                               for i in $(seq 200); do (exec 3>&-; read -r <&4) & done; exec 3>&-; wait)");
  sandbox.must("ulimit -n 64; tinyprof-run --preload -o r -- bash crowd.sh");
  EXPECT_GT(recording.overview()["processes"], 200);
  EXPECT_EQ(recording.overview()["integrity"], "complete");
}

TEST_F(Survival, AThousandLiveThreadsLoseNothing) {
  build("many");
  sandbox.must("ulimit -n 1024; tinyprof-run --preload -o r -- ./many threads 1000");
  EXPECT_EQ(recording.in("leak_one", "leaked"), 64'000);
  EXPECT_EQ(recording.overview()["integrity"], "complete");
}

// The kernel's usual limit of 65,530 mappings would not allow two more for each.
TEST_F(Survival, TwentyThousandLiveThreadsStillStart) {
  build("many");
  sandbox.must("ulimit -s 256; ./many threads 20000; tinyprof-run --preload -o r -- ./many threads 20000");
  EXPECT_EQ(recording.in("leak_one", "leaked"), 20'000 * 64);
  EXPECT_EQ(recording.overview()["integrity"], "complete");
}

TEST_F(Survival, OutOfMemoryTheAnalyzerSaysSoAndLeavesNothingBehind) {
  build("service");
  sandbox.must("tinyprof-run --preload -o r -- ./service 1000000");
  int refusals = 0;
  for (int mib = 24; mib <= 144; mib += 12) {
    const Outcome outcome =
        sandbox.run("ulimit -v " + std::to_string(mib << 10) + "; tinyprof-analyze export r --to html -o p");
    if (outcome.status == 0) continue;
    EXPECT_EQ(outcome.status, 2) << mib;
    EXPECT_THAT(outcome.err, HasSubstr("tinyprof-analyze: OutOfMemory: ")) << mib;
    ++refusals;
  }
  EXPECT_GT(refusals, 0);
  EXPECT_EQ(sandbox.must("find . -name '*.part'"), "");
}

TEST_F(Survival, OutOfMemoryTheRunnerSaysSoAndTheProgramRunsOn) {
  build("service");
  int failures = 0;
  for (int mib = 56; mib <= 128; mib += 8) {
    const Outcome outcome = sandbox.run(
        "ulimit -S -v " + std::to_string(mib << 10) +
        "; tinyprof-run --preload --force -o r -- prlimit --as=unlimited: ./service 1000000 | cat; exit $PIPESTATUS");
    EXPECT_EQ(outcome.out, "done\n") << mib;
    if (outcome.status == 0) continue;
    EXPECT_EQ(outcome.status, 125) << mib;
    EXPECT_THAT(outcome.err, HasSubstr("OutOfMemory: ")) << mib;
    EXPECT_EQ(sandbox.run("tinyprof-analyze validate r").status, 1) << mib;
    ++failures;
  }
  EXPECT_GT(failures, 0);
}

TEST_F(Survival, RubbishOverTheSharedMemoryHarmsNobodyAndIsReported) {
  build("scribble");
  for (const char* what : {"words", "ring", "all"}) {
    for (const char* seed : {"1 ", "2 ", "3 "}) {
      const Outcome outcome =
          sandbox.run(std::string("tinyprof-run --preload --timeout 60s --force -o r -- ./scribble ") + seed + what);
      EXPECT_EQ(outcome.status, 0) << seed << what << outcome.err;
      EXPECT_EQ(outcome.out, "ok\n");
      EXPECT_EQ(sandbox.run("tinyprof-analyze validate r").status, 1) << seed << what;
    }
  }
}

TEST_F(Survival, WhenTheRunnerIsKilledTheProgramRunsOnAndTheRecordingOpens) {
  build("steady");
  EXPECT_EQ(sandbox.must(R"(mkfifo out; tinyprof-run --preload -o r -- ./steady >out & exec <out; read -r
                            until tinyprof-analyze export r --to folded -o - 2>/dev/null | grep -q early_leak; do sleep 0.2; done
                            kill -KILL $!; wait; touch stop; cat)"),
            "done\n");
  EXPECT_EQ(recording.overview()["integrity"], "incomplete");
  EXPECT_EQ(recording.in("early_leak", "leaked"), 100);
}

// The limit on file size stands in for a full disk, which an ordinary user cannot arrange.
TEST_F(Survival, WhenTheRecordingCannotGrowTheProgramRunsOnAndWhatWasWrittenOpens) {
  build("steady");
  const Outcome outcome = sandbox.run(R"(set -o pipefail; ulimit -f 2048
    { tinyprof-run --preload -o r.jsonl -- ./steady | cat; } 2> >(tee err >&2) &
    until grep -qs incomplete err; do sleep 0.1; done; touch stop; wait $!)");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_EQ(outcome.out, "ready\ndone\n");
  EXPECT_THAT(outcome.err, HasSubstr("File too large"));
  EXPECT_EQ(Recording(sandbox, "r.jsonl").overview()["integrity"], "incomplete");
  EXPECT_GT(Recording(sandbox, "r.jsonl").overview()["calls"], 1000);
}

TEST_F(Survival, OnlyTheCommandsLastImageIsInTheMainLedger) {
  build("many");
  sandbox.must(
      "tinyprof-run --preload -o e.jsonl -- sh -c './many; exec env ./many threads 3'; cmp many e.jsonl.exe; cp "
      "e.jsonl alone");
  EXPECT_EQ(Recording(sandbox, "alone").in("leak_one", "calls"), 3);
  EXPECT_EQ(Recording(sandbox, "e.jsonl.d").in("leak_one", "calls"), 4);
}

TEST_F(Survival, WithoutTheRunnerTheLedgerIsWholeAsSoonAsTheProgramHasGone) {
  build("many");
  for (int run = 0; run < 2; ++run) {
    sandbox.must("name=" + std::to_string(run) + ".jsonl; " + preload +
                 "TINY_PROFILE_ALLOCATIONS_PATH=$name ./many threads 5; cp $name copy.jsonl");
    Recording copy(sandbox, "copy.jsonl");
    EXPECT_EQ(copy.overview()["integrity"], "complete");
    EXPECT_EQ(copy.in("leak_one", "calls"), 5);
  }
}

TEST_F(Survival, WithoutTheRunnerTheCollectorIsNotTheProgramsChild) {
  EXPECT_EQ(sandbox.must("cc $FIXTURES/hazards/stay_single.c -o alone; " + preload +
                         "TINY_PROFILE_ALLOCATIONS_PATH=e.jsonl ./alone"),
            "ok\n");
  EXPECT_EQ(Recording(sandbox, "e.jsonl").in("lone_leak", "leaked"), 1000);
}

TEST_F(Survival, WithNoVariableSetTheAgentDoesNothing) {
  EXPECT_EQ(sandbox.must(preload + "sed -n /memfd/p /proc/self/maps; ls"), "");
}

// As root, the run and its child are each another user; otherwise they are this one.
TEST_F(Survival, AnOrdinaryUserIsRecordedAlsoAfterAChangeOfUser) {
  build("many");
  sandbox.must(R"(mkdir p; cp -r $BUILD/bin $BUILD/lib p; chmod -R a+rwX . ..
                  as=; [ $(id -u) != 0 ] || as="setpriv --reuid 65534 --regid 65534 --clear-groups"
                  $as p/bin/tinyprof-run --preload -o r -- ./many processes 3
                  p/bin/tinyprof-run --preload -o s -- $as ./many processes 3)");
  for (const char* name : {"r", "s"}) {
    EXPECT_EQ(Recording(sandbox, name).in("leak_one", "calls"), 3);
    EXPECT_EQ(Recording(sandbox, name).overview()["integrity"], "complete");
  }
}

}  // namespace
}  // namespace tinyprof::test
