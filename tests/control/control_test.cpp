// tinyprof-run --control, on each kind of recording. The program is fixtures/attach/obedient.c.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "tests/attach/session.h"

namespace tinyprof::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Each of the first three records the program into $name, with the flags that it is given.
constexpr const char* functions = R"sh(
name=recording
preloaded() { start tinyprof-run --preload -o "$name" "$@" -- obedient 2>runner.log; }
attached() { start obedient; attach -o "$name" "$@"; }
standalone() {
  start env LD_PRELOAD="$BUILD/lib/tinyprof/libtinyprof.so" TINY_PROFILE_ALLOCATIONS_PATH="$name" \
    TINYPROF_OPTIONS="$*" obedient
}
control() { tinyprof-run --control "$name" "$@"; }
refused() { local status=0; "$@" 2>&1 || status=$?; [ $status = 125 ]; }
)sh";

class Control : public AttachSession {
 protected:
  std::string session(const std::string& script) { return must(functions + script); }  // NOLINT(*-nodiscard)
  json receipt(const std::string& folder = "recording") { return json::parse(box.read(folder + "/run.json")); }

  // $as runs a command as an ordinary user, who can read the programs in $BUILD. Only root can become another user.
  static constexpr const char* ordinary_user = R"sh(
    mkdir -p p/tests/attach; cp -r $BUILD/bin $BUILD/lib p; cp $PROGRAMS/{obedient,traceable} p/tests/attach
    cp "$FIXTURES/attach/steps.sh" p; chmod -R a+rwX .
    BUILD=$PWD/p PATH=$PWD/p/bin:$PWD/p/tests/attach:$PATH
    as=; [ $UID != 0 ] || as="setpriv --reuid 65534 --regid 65534 --clear-groups"
  )sh";
};

class EachKind : public Control, public testing::WithParamInterface<std::string> {};

INSTANTIATE_TEST_SUITE_P(Control, EachKind, testing::Values("preloaded", "attached", "standalone"),
                         [](const auto& kind) { return kind.param; });

TEST_P(EachKind, AMarkIsInTheRecordingWhenTheCommandReturns) {
  const std::string folded = session(GetParam() + R"sh(
    tell saved; control mark 'warm "up"' 2>said.mark; tell leak; control mark -end
    tinyprof-analyze export recording --to folded -o - --cost held --since 'warm "up"' --until=-end || true
    finish)sh");
  EXPECT_THAT(folded, AllOf(HasSubstr("leak_planted 37037\n"), Not(HasSubstr("saved"))));
  EXPECT_EQ(box.read("said.mark"), "tinyprof-run: set the mark 'warm \"up\"'\n");
}

TEST_P(EachKind, AScanIsInTheRecordingWhenTheCommandReturns) {
  const std::string said = session(GetParam() + R"sh(
    tell leak large; control scan 2>&1; cp recording/run.json .
    for report in leaks retainers; do tinyprof-analyze $report recording >$report || true; done
    tell thread; finish)sh");
  EXPECT_THAT(box.read("leaks"), HasSubstr("leak_planted"));
  EXPECT_THAT(box.read("retainers"), AllOf(HasSubstr("kept"), HasSubstr("64.0 MiB")));
  EXPECT_THAT(said, ContainsRegex("obedient \\(pid [0-9]+\\): lost 3[56]\\.[0-9] KiB in 3[67] blocks, "
                                  "reachable 64.0 MiB in [0-9]+ blocks?; paused for [0-9]"));
  EXPECT_THAT(said, HasSubstr("next: tinyprof-analyze leaks recording\n"));
  EXPECT_THAT(said, HasSubstr("or: tinyprof-analyze retainers recording\n"));
  EXPECT_GE(receipt(".")["processes"].back()["lost_bytes"], 36 * 1001);
  EXPECT_EQ(box.read("said"), "ready\nleak\nlarge\nthread\n");
}

TEST_P(EachKind, AStopFinishesTheRecordingAndTheProgramRunsOn) {
  const std::string said = session(GetParam() + R"sh(
    tell leak; control stop 2>&1
    tinyprof-analyze validate recording; tinyprof-analyze check recording --max-peak 1M
    cksum recording/* >before; refused control mark late
    tell many thread fork exit; finish || echo "status $?"
    cksum recording/* | cmp - before)sh");
  EXPECT_THAT(said, AllOf(HasSubstr("lost unknown"), HasSubstr("next: tinyprof-analyze recording\n"),
                          Not(HasSubstr("paused")), HasSubstr("this recording has ended"), HasSubstr("status 7\n")));
  EXPECT_EQ(box.read("said"), "ready\nleak\nmany\nthread\nfork\n");
  EXPECT_EQ(receipt()["status"], "stopped");
  EXPECT_EQ(receipt()["exit_code"], nullptr);
  EXPECT_EQ(receipt()["processes"].back()["ended"], "detach");
  EXPECT_EQ(overview()["integrity"], "complete");
}

TEST_P(EachKind, AStopScansFirstIfAScanWasAskedFor) {
  const std::string said = session(GetParam() + " --scan leaks; tell leak; control stop 2>&1; tell thread; finish");
  EXPECT_THAT(said, AllOf(HasSubstr("the scan paused the program for "), ContainsRegex(": lost 3[56]\\.[0-9] KiB"),
                          HasSubstr("or: tinyprof-analyze leaks recording\n"), Not(HasSubstr("earlier"))));
}

TEST_P(EachKind, AnOrdinaryUserControlsAFileInALongPath) {
  box.write("steps", std::string("set -e; source p/steps.sh\n") + functions + R"sh(
    name=$(printf 'long%.0s' {1..50})/events.jsonl.zst
    )sh" + GetParam() + R"sh(
    tell leak; control mark one; control scan; control stop; tinyprof-analyze validate "$name"; finish)sh");
  EXPECT_THAT(session(ordinary_user + std::string("$as bash steps 2>&1")),
              AllOf(HasSubstr("set the mark one"), HasSubstr("; paused for "), HasSubstr("complete: "),
                    HasSubstr("lost is from an earlier scan on request")));
}

TEST_F(Control, AnotherUserIsRefusedWhateverTheModes) {
  const std::string said = session(ordinary_user + std::string(R"sh(
    preloaded
    [ -n "$as" ] || chmod 0 recording
    refused $as tinyprof-run --control recording stop
    chmod -R a+rwX recording
    [ -z "$as" ] || refused $as tinyprof-run --control recording stop
    control mark mine; finish)sh"));
  EXPECT_THAT(said, HasSubstr("recording: PermissionDenied: this is another user's recording"));
  EXPECT_EQ(said.find("tinyprof-run: this is another user's recording") != std::string::npos, geteuid() == 0);
  EXPECT_EQ(receipt()["status"], "exited");
}

TEST_F(Control, TheCallerOfSudoIsTheOwner) {
  session(ordinary_user + std::string(R"sh(
    SUDO_UID=65534 SUDO_GID=65534 preloaded
    $as tinyprof-run --control recording stop; finish)sh"));
  EXPECT_EQ(receipt()["status"], "stopped");
}

TEST_F(Control, SilentAndConfusedClientsHoldNothingUp) {
  box.write("clients.py", R"py(
import socket, subprocess, sys
def connect():
    client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    client.connect("recording/control.sock")
    return client
silent = [connect() for _ in range(100)]
for garbage in b"\xff\0", b"mark", b"stop now", b"mark " + b"x" * 100000:
    client = connect()
    client.send(garbage)
    assert b"does not know this request" in client.recv(1000)
connect().send(b"mark unanswered")
subprocess.run(["tinyprof-run", "--control", "recording", "mark", "one"], check=True)
open("input", "w").write("exit\n")
assert silent[-1].recv(1) == b""
)py");
  EXPECT_EQ(session("preloaded; python3 clients.py; finish || echo $?"), "7\n");
  EXPECT_EQ(receipt()["status"], "exited");
}

TEST_F(Control, WhatAStoppedStandaloneProgramStartsIsNotRecorded) {
  EXPECT_EQ(session(R"sh(
    start env LD_PRELOAD="$BUILD/lib/tinyprof/libtinyprof.so" TINY_PROFILE_ALLOCATIONS_PATH=recording \
      bash -c 'echo ready; read; bash -c "/bin/true; /bin/true"; echo started'
    control stop 2>/dev/null; tell go; finish; echo recording*)sh"),
            "recording\n");
}

TEST_F(Control, TheTimeoutStillHoldsAfterAStop) {
  const Outcome outcome = box.run(
      "tinyprof-run --preload --timeout 1s -o recording -- sh -c 'tinyprof-run --control recording stop; sleep 60'");
  EXPECT_EQ(outcome.status, 124) << outcome.err;
  EXPECT_EQ(receipt()["status"], "stopped");
  EXPECT_EQ(receipt()["terminate_sent"], false);
}

TEST_F(Control, AStoppedAttachCanBeRepeatedAtOnce) {
  // The first runner may still be writing its closing lines, which must not go into the log of the second.
  EXPECT_EQ(session("attached; control -q stop; rm runner.log; visit 1; rings_of $program; wait $runner; finish"),
            "0\n");
}

TEST_F(Control, AScanThatCannotBeMadeSaysWhy) {
  EXPECT_THAT(session("preloaded --sample 4K; refused control scan; finish"),
              AllOf(ContainsRegex("obedient \\(pid [0-9]+\\) was not scanned: .*sampl"), Not(HasSubstr("next:"))));
}

TEST_F(Control, WhatIsNoRunningRecordingIsRefused) {
  EXPECT_THAT(session("refused control stop"), HasSubstr("NotARecording"));
  EXPECT_THAT(session("mkdir recording; refused control stop"), HasSubstr("NotARecording"));
  EXPECT_THAT(session("preloaded; kill -KILL $program; finish || true; refused control stop"), HasSubstr("was killed"));
  // Its socket is still there.
  EXPECT_THAT(session("test -S recording/control.sock; tinyprof-analyze validate recording || true"),
              HasSubstr("UnfinishedRun"));
  EXPECT_THAT(session("preloaded --force; control mark again; finish; ls recording"), Not(HasSubstr("control.sock")));
}

TEST_F(Control, TheCommandHasNoneOfTheRunnersDescriptors) {
  EXPECT_EQ(session("tinyprof-run -q --preload -o recording -- ls /proc/self/fd"), session("ls /proc/self/fd"));
}

TEST_F(Control, ARecordingWorksWhereSocketsAreForbidden) {
  const std::string said = session(R"sh(
    cc $FIXTURES/recording/launcher.c -o launcher
    socket=$(echo SYS_socket | cc -E -P -include sys/syscall.h - | tail -1)
    for action in --kill --fail; do
      start ./launcher $action $socket tinyprof-run --force -o recording -- obedient
      refused control stop; finish
    done)sh");
  EXPECT_THAT(said, ContainsRegex("NoControlSocket.*NoControlSocket"));
  EXPECT_EQ(receipt()["status"], "exited");
}

TEST_F(Control, TheEndOfAnAttachScansOnlyIfAsked) {
  EXPECT_THAT(session("attached; tell leak; detach; cat runner.log; finish"),
              AllOf(HasSubstr("lost unknown"), Not(HasSubstr("paused"))));
  EXPECT_THAT(session("attached --scan retainers; tell leak; detach; cat runner.log; finish"),
              AllOf(HasSubstr("the scan paused the program for "), ContainsRegex(": lost 3[56]\\.[0-9] KiB")));
}

TEST_F(Control, NoWaitScansWhatRunsOnOnlyIfAsked) {
  const std::string script = R"sh(
    rm -f input; mkfifo input; : >said
    tinyprof-run --preload --no-wait --force -o recording $flags -- \
      sh -c 'traceable obedient <input >said & until [ -s said ]; do sleep 0.01; done' 2>&1 &
    exec 3>input; wait $!)sh";
  EXPECT_THAT(session(script),
              AllOf(HasSubstr("lost leaves out 1 image with no scan, obedient"), Not(HasSubstr("paused"))));
  EXPECT_THAT(session("flags='--scan leaks'" + script),
              AllOf(HasSubstr("the scan paused the program for "), Not(HasSubstr("leaves out"))));
}

TEST_F(Control, AStandaloneAgentTakesItsFlagsFromAVariable) {
  session("standalone '  --sample\t64K \n --scan=off '; tell many; finish");
  EXPECT_EQ(receipt()["sample_bytes"], 65536);
  EXPECT_LT(json_lines(box.must("tinyprof-analyze export recording --to jsonl -o -")).size(), 40000U);
  session("name=unscanned; standalone --scan=off; finish; name=scanned; standalone ' '; finish");
  EXPECT_EQ(receipt("unscanned")["processes"][0]["lost_bytes"], nullptr);
  EXPECT_EQ(receipt("scanned")["processes"][0]["lost_bytes"], 0);
}

TEST_F(Control, ABadValueOfThatVariableCostsOneLineAndTheRecording) {
  for (const char* value :
       {"--sample lots", "--sample", "--scan all", "--scan leaks --sample 1M", "--force", "--help", "stray"}) {
    const std::string said =
        session("standalone \"" + std::string(value) + "\" 2>&1; tell exit; finish || echo $?; test ! -e recording");
    EXPECT_THAT(said, testing::MatchesRegex("tinyprof-run: nothing is recorded: TINYPROF_OPTIONS: [^\n]+\n7\n"))
        << value;
  }
}

}  // namespace
}  // namespace tinyprof::test
