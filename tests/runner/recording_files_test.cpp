// A recording's files: who may read them, what they hold, and that making them destroys nothing.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/json_lines.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {
namespace {

using testing::HasSubstr;

class RecordingFiles : public testing::Test {
 protected:
  RecordingFiles() { box.must("cc -O1 -g $FIXTURES/recording/service.c -o service"); }

  nlohmann::json overview(const std::string& name) {
    return json_lines(box.must("tinyprof-analyze " + name + " --format jsonl")).at(0);
  }
  std::string blocks_in(const std::string& name) {
    return box.must("tinyprof-analyze export " + name + " --to folded --cost calls -o - | sed -n 's/.*;serve //p'");
  }

  Sandbox box;
};

TEST_F(RecordingFiles, OnlyTheOwnerMayReadThem) {
  EXPECT_EQ(box.must(R"(umask 0; chmod 700 service
    tinyprof-run --preload --capture --artifacts -o out/r -- sh -c './service 1; true'
    tinyprof-run --preload -o out/e.jsonl -- env ./service 1 >/dev/null
    tinyprof-run --rounds 1 --settle 0s --idle 10ms --capture -o out/s -- sleep 0.2
    tinyprof-analyze export out/e.jsonl --to jsonl -o out/copy.jsonl
    test -s out/e.jsonl.exe -a -s out/copy.jsonl.exe -a -s out/s/startup.json
    find out -mindepth 1 -perm /077)"),
            "");
}

// Only root can give files away, and fakeroot lets anyone be that. Others keep them, whatever the variables say.
TEST_F(RecordingFiles, UnderSudoTheyAreTheCallers) {
  box.write("owners", R"(SUDO_UID=12345 SUDO_GID=54321 tinyprof-run --preload --capture -o $1/e.jsonl -- env ./service 1
                         find $1 -printf '%U:%G\n' | sort -u)");
  EXPECT_EQ(box.must("fakeroot sh owners new"), "12345:54321\n");
  EXPECT_EQ(box.must("unshare --map-user=7 --map-group=8 sh owners kept"), "7:8\n");
}

TEST_F(RecordingFiles, NoneHoldsASecret) {
  box.write("run.sh",
            "env DB_PASSWORD=hidden-3 ./service 1 --api-key=hidden-4 \"$INHERITED_TOKEN\" --size=5; (true)\n");
  box.must(
      R"(export INHERITED_TOKEN=hidden-0; command="--env MY_SECRET=hidden-1 --env COLOUR=red -- sh run.sh --token=hidden-2"
    tinyprof-run --preload -o r $command
    tinyprof-run --rounds 1 --settle 0s --idle 10ms -o s ${command/sh run.sh/sh -c sleep\$\{IFS\}0.2}
    for ledger in r/*.ledger; do tinyprof-analyze export $ledger --to jsonl -o -; done >all)");
  EXPECT_EQ(box.must("grep -rl hidden- all r s || true"), "");
  EXPECT_THAT(box.read("all"), HasSubstr(R"(["./service","1","--api-key=***","***","--size=5"])"));
  EXPECT_THAT(box.read("r/run.json"), HasSubstr("env COLOUR=red 'MY_SECRET=***' sh run.sh '--token=***'"));
}

TEST_F(RecordingFiles, ALinkIsWrittenThroughAlsoWhenTheCommandExecs) {
  box.must(R"sh(mkdir elsewhere; ln -s elsewhere/real e.jsonl; tinyprof-run --preload -o e.jsonl -- env ./service 7
              test -L e.jsonl; test -z "$(find e.jsonl.d -type l)"; tinyprof-analyze validate e.jsonl.d)sh");
  EXPECT_EQ(blocks_in("elsewhere/real"), "7\n");
  EXPECT_EQ(overview("e.jsonl.d")["processes"], 2);
}

TEST_F(RecordingFiles, AFifoGetsTheLastImageWheneverItsReaderComes) {
  box.must(R"(mkfifo e.jsonl; cat e.jsonl >early & tinyprof-run --preload -o e.jsonl -- env ./service 20000; wait
              tinyprof-run --preload --force -o e.jsonl -- env ./service 8 >said &
              until grep -q done said; do sleep 0.05; done; cat e.jsonl >late; wait $!; test -p e.jsonl)");
  EXPECT_EQ(blocks_in("early"), "20000\n");
  EXPECT_EQ(blocks_in("late"), "8\n");
  EXPECT_EQ(overview("late")["integrity"], "complete");
}

TEST_F(RecordingFiles, AFifoThatNobodyReadsHoldsNothingUp) {
  const std::string runner = "timeout -s KILL 60 tinyprof-run --preload --force -o e.jsonl ";
  EXPECT_EQ(box.run("mkfifo e.jsonl;" + runner + "--timeout 200ms -- sleep 100").status, 124);
  EXPECT_EQ(
      box.run(runner +
              "-- ./service 9 2>err & until grep -qs 'waiting for a reader' err; do sleep 0.05; done; kill $!; wait $!")
          .status,
      125);
  EXPECT_EQ(blocks_in("e.jsonl.d"), "9\n");
  const Outcome stalled = box.run("exec 3<>e.jsonl;" + runner + "--timeout 2s -- ./service 20000");
  EXPECT_EQ(stalled.out, "done\n");
  EXPECT_THAT(stalled.err, HasSubstr("the whole recording is in e.jsonl.d"));
}

TEST_F(RecordingFiles, AnUnrelatedExeFileIsNeverReplaced) {
  box.must("tinyprof-run --preload -o r -- ./service 1; echo mine >x.jsonl.exe");
  for (const char* command :
       {"tinyprof-analyze export r --to jsonl -o x.jsonl", "tinyprof-run --preload --force -o x.jsonl -- true"}) {
    EXPECT_THAT(box.run(command).err, HasSubstr("x.jsonl.exe: "));
    EXPECT_EQ(box.must("cat x.jsonl*"), "mine\n");
  }
  // The copy that belongs to a ledger goes with it.
  box.must(
      "tinyprof-run --preload -o y.jsonl -- true; tinyprof-analyze export r --to jsonl -o y.jsonl; cmp service "
      "y.jsonl.exe");
}

TEST_F(RecordingFiles, AnExportNeverReplacesAPartOfItsRecording) {
  box.must("tinyprof-run --preload -o r -- ./service 3");
  for (const char* file : {"r/run.json", "r/*.ledger"}) {
    EXPECT_EQ(box.run(std::string("tinyprof-analyze export r --to folded -o ") + file).status, 2);
  }
  EXPECT_EQ(overview("r")["integrity"], "complete");
}

TEST_F(RecordingFiles, TheFolderMayBeRenamedWhileItIsWritten) {
  const Outcome outcome = box.run(
      R"(mkdir a; tinyprof-run --preload -o a/r -- sh -c 'mv a/r a/s; ./service 2; mv a b; ./service 3; true')");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, testing::EndsWith("/b/s\n"));
  EXPECT_EQ(blocks_in("b/s"), "5\n");
  EXPECT_EQ(overview("b/s")["integrity"], "complete");

  box.must("tinyprof-run --preload -o c/e.jsonl -- sh -c 'mv c d; exec ./service 4'");
  EXPECT_EQ(blocks_in("d/e.jsonl"), "4\n");
}

TEST_F(RecordingFiles, AChildsLedgerThatIsCutAnywhereMakesTheRunIncomplete) {
  box.must("tinyprof-run --preload -o r -- sh -c './service 2; ./service 3; true'; cp r/*.2.ledger whole");
  for (const int bytes : {0, 1, 11, 16, 20, 24, 100}) {
    const Outcome outcome =
        box.run("head -c " + std::to_string(bytes) + " whole >$(echo r/*.2.ledger); tinyprof-analyze validate r");
    EXPECT_EQ(outcome.status, 1) << bytes << outcome.out << outcome.err;
    EXPECT_EQ(overview("r")["integrity"], "incomplete");
    EXPECT_EQ(blocks_in("r"), "3\n");
  }
}

TEST_F(RecordingFiles, AForkRefersToItsParentsLongCommandLine) {
  box.write("each.sh", "for name in \"$@\"; do (true); done; true\n");
  box.must(
      "tinyprof-run --preload -o long -- bash each.sh $(seq -f file%010g 300); tinyprof-run --preload -o short -- bash "
      "each.sh a");
  const nlohmann::json images = nlohmann::json::parse(box.read("long/run.json"))["processes"];
  ASSERT_EQ(images.size(), 301);
  EXPECT_EQ(images[0]["argv"].size(), 302);
  EXPECT_EQ(images[300]["argv_image"], 1);
  EXPECT_EQ(images[300]["argv"][2], "file0000000001");
  EXPECT_EQ(images[300]["argv"].back(), "...");
  EXPECT_LT(images[300].dump().size(), 1000);
  EXPECT_LT(box.must("tinyprof-analyze processes long --format jsonl").size(), 301 * 1000);

  const nlohmann::json fork = nlohmann::json::parse(box.read("short/run.json"))["processes"][1];
  EXPECT_EQ(fork["argv"], nlohmann::json({"bash", "each.sh", "a"}));
  EXPECT_EQ(fork["argv_image"], 0);
}

}  // namespace
}  // namespace tinyprof::test
