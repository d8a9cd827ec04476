// Recording without the runner, as a service or a container does it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/agent/recording.h"

namespace tinyprof::test {
namespace {

class Standalone : public testing::Test {
 protected:
  Standalone() {
    sandbox.must("cc -O1 -g $FIXTURES/recording/service.c -o service; cc $FIXTURES/recording/launcher.c -o launcher");
  }

  static std::string into(const std::string& path) {
    return " env LD_PRELOAD=$BUILD/lib/tinyprof/libtinyprof.so TINY_PROFILE_ALLOCATIONS_PATH=" + path + " ";
  }

  // A collector holds a lock on its folder.
  uint64_t blocks_in(const std::string& name, const std::string& folder_ending = "") {
    sandbox.must("test -d " + name + folder_ending + "; flock " + name + folder_ending + " true");
    return Recording(sandbox, name).in("serve", "calls");
  }

  Sandbox sandbox;
};

TEST_F(Standalone, ARestartKeepsTheRecordingOfTheCrash) {
  for (const char* name : {"r", "e.jsonl"}) {
    sandbox.must("ulimit -c 0;" + into(name) + "./service 5000 abort || true;" + into(name) + "./service 7;" +
                 into(name) + "./service 8");
  }
  EXPECT_EQ(blocks_in("r"), 5000);
  EXPECT_EQ(blocks_in("r.2"), 7);
  EXPECT_EQ(blocks_in("r.3"), 8);
  EXPECT_EQ(blocks_in("e.jsonl", ".d"), 5000);
  EXPECT_EQ(blocks_in("e.jsonl.2.jsonl", ".d"), 7);
  EXPECT_EQ(blocks_in("e.jsonl.3.jsonl", ".d"), 8);
}

TEST_F(Standalone, ServicesThatStartTogetherEachGetAName) {
  sandbox.must("echo mine >r; for n in 1 2 4 8 16 32; do" + into("r") + "./service $n & done; wait");
  uint64_t blocks = 0;
  for (int number = 2; number <= 7; ++number) blocks += blocks_in("r." + std::to_string(number));
  EXPECT_EQ(blocks, 63);
  EXPECT_EQ(sandbox.read("r"), "mine\n");
}

// The collector dies with it. bench/parts/container-crash has the time that is lost; this leaves room for a busy
// machine.
TEST_F(Standalone, AContainersFirstProcessThatCrashesKeepsItsEvents) {
  EXPECT_EQ(sandbox.run("ulimit -c 0; unshare -Urpf" + into("r") + "./service 1000 crash 300").status, 139);
  const nlohmann::json overview = Recording(sandbox, "r").overview();
  EXPECT_EQ(overview["leaked_bytes"], 1'000'000);
  EXPECT_EQ(overview["integrity"], "incomplete");
  // /proc is still the host's, where process 1 is another.
  EXPECT_EQ(Recording(sandbox, "r").receipt()["command"], "./service 1000 crash 300");
}

TEST_F(Standalone, AProgramThatWaitsForAllChildrenDoesNotWaitForTheCollector) {
  EXPECT_EQ(sandbox.must("timeout 60 ./launcher --subreaper" + into("r") + "./service 3 reap"), "done\n");
  EXPECT_EQ(blocks_in("r"), 3);
  EXPECT_EQ(sandbox.must("timeout 60 unshare -Urpf --kill-child" + into("s") + "./service 4 reap | cat"), "done\n");
  EXPECT_EQ(blocks_in("s"), 4);
}

TEST_F(Standalone, TheCollectorNeverBecomesTheFirstProcessOfTheProgramsNamespace) {
  const Outcome outcome = sandbox.run("unshare -Urp" + into("r") + "./launcher ./service 1");
  EXPECT_EQ(outcome.out, "done\n");
  EXPECT_THAT(outcome.err, testing::HasSubstr("nothing is recorded"));
}

TEST_F(Standalone, TheRecordingIsPrivateAndHoldsNoSecret) {
  sandbox.must("umask 0; API_TOKEN=abcdefgh1" + into("e.jsonl") + "./service 1 --password=hunter2 abcdefgh1");
  EXPECT_EQ(blocks_in("e.jsonl", ".d"), 1);
  EXPECT_EQ(sandbox.must("find e.jsonl* -perm /077; grep -rl -e hunter2 -e abcdefgh1 e.jsonl* || true"), "");
}

}  // namespace
}  // namespace tinyprof::test
