#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "runner/cli/pool_spec.h"
#include "tests/support/json_lines.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Runner : public testing::Test, protected Sandbox {
 protected:
  Runner() {
    write("await", "#!/bin/sh\nfor i in $(seq 3000); do \"$@\" && exit; sleep 0.02; done; exit 1\n");
    must("chmod +x await");
  }
  json receipt(const std::string& folder = "r") { return json::parse(read(folder + "/run.json")); }
  json overview(const std::string& recording) {
    return json_lines(must("tinyprof-analyze --format jsonl " + recording)).at(0);
  }
  bool is_alive(const std::string& pid_file) { return run("kill -0 $(cat " + pid_file + ")").status == 0; }
  void build_blocks(const std::string& flags = "") {
    must("cc -DNDEBUG $FIXTURES/catalog/cmake_project/blocks.c -o blocks " + flags);
  }
};

TEST_F(Runner, TheExitStatusIsTheCommands) {
  EXPECT_EQ(run("tinyprof-run -- true").status, 0);
  EXPECT_EQ(run("tinyprof-run --preload -- sh -c 'exit 42'").status, 42);
  EXPECT_EQ(run("tinyprof-run sh -c 'kill -KILL $$'").status, 137);
  EXPECT_EQ(run("touch plain; tinyprof-run -- ./plain").status, 126);
  EXPECT_EQ(run("tinyprof-run -- no-such-program").status, 127);
  EXPECT_EQ(must("ls -d tinyprof.* | sed 's/[0-9]*$//'"), "tinyprof.sh.\ntinyprof.sh.\ntinyprof.true.\n");
}

TEST_F(Runner, AUsageErrorNamesItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "no command"},
      {"--prelaod -- true", "the nearest is --preload"},
      {"--timeout 5 -- true", "--timeout"},
      {"--grace 61s -- true", "at most 60s"},
      {"--env A -- true", "NAME=VALUE"},
      {"--cwd nowhere -- true", "nowhere"},
      {"-o 'r.%q{NOT_SET}' -- true", "NOT_SET is not set"},
      {"--no-children -- true", "requires --attach"},
      {"--list --preload", "--list excludes --preload"},
      {"--list --dry-run", "--list excludes --dry-run"},
      {"--debuginfod -- true", "--debuginfod requires --preload"},
      {"--scan leaks -- true", "--scan requires --preload"},
      {"--preload --scan all -- true", "--scan"},
      {"--preload --scan retainers --sample 1M -- true", "--sample excludes --scan"},
      {"--attach $$ --sample 1M --scan leaks", "--sample excludes --scan"},
      {"--pool alloc=a,size=1,free=f -- true", "--pool requires --preload"},
      {"--preload --pool alloc=a,size=1 -- true", "--pool: free= is missing"},
      {"--preload --pool alloc=a,size=1,free=f,size=2 -- true", "size= is given twice"},
      {"--preload --pool alloc=a,size=1,release=f -- true", "there is no key 'release'"},
      {"--preload --pool alloc=a,b,size=1,free=f -- true", "'b' is not KEY=VALUE"},
      {"--preload --pool alloc=,size=1,free=f -- true", "alloc= has no value"},
      {"--preload --pool alloc=a,size=4096,free=f -- true", "which argument of alloc is the size, from 1 to 6"},
      {"--preload --pool alloc=a,size=1,free=f,block=0 -- true", "which argument of free is the block"},
      {"--preload --pool alloc=a,size=7,free=f -- true", "cannot be '7'"},
      {"--preload --pool alloc=a,size=1,free=a -- true", "the same function"},
      {"--preload --pool alloc=a,size=1,free=f --pool alloc=a,size=2,free=g -- true", "two pools have alloc=a"},
      {"--preload $(seq -f '--pool alloc=a%g,size=1,free=f' 17) -- true", "at most 16"},
      {"--debug-dir . -- true", "--debug-dir requires --preload"},
      {"--preload --debug-dir nowhere -- true", "--debug-dir: 'nowhere': No such file"},
      {"--preload --debug-dir await -- true", "'await': Not a directory"},
      {"--control r", "followed by mark NAME, scan or stop"},
      {"--control r halt", "not by halt"},
      {"--control r mark", "followed by mark NAME"},
      {"--control r mark ''", "a mark's name has 1 to"},
      {"--control r stop now", "by nothing else"},
      {"--preload --control r stop", "--control excludes --preload"},
      {"--format text -- true", "--format needs"},
      {"--cwd '' -- true", "--cwd: the value is empty"},
      {"--rounds 1 --ready '' -- true", "--ready: the value is empty"},
      {"--rounds 1 --timeout 1s -- true", "needs --ready or --ready-line"},
      {"--rounds 0 -- true", "above 0"},
      {"--rounds 1 --expect a=b -- true", "EVENT.KEY=VALUE"},
      {"--rounds 1 --ready-line '(' -- true", "--ready-line"},
      {"--rounds 1 --data-dir nowhere -- true", "nowhere"},
      {"--rounds 1 --needs-display --unset DISPLAY --unset WAYLAND_DISPLAY -- true", "xvfb-run"},
  };
  for (const auto& [flags, message] : cases) {
    const Outcome outcome = run("tinyprof-run " + flags);
    EXPECT_EQ(outcome.status, 125) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_EQ(must("ls"), "await\n");
}

TEST(PoolSpec, KeysComeInAnyOrderAndNamesMayHaveCommas) {
  const auto parsed = [](std::string_view text) {
    const runner::PoolSpec pool = runner::parse_pool_spec(text);
    return std::tuple(pool.alloc, int{pool.size}, pool.free, int{pool.block});
  };
  EXPECT_THAT(parsed("alloc=get,size=6,free=put"), testing::FieldsAre("get", 6, "put", 1));
  EXPECT_THAT(parsed(" block = 2 , free=Pool<int, 8>::put(void*, int), size=3,alloc = Pool<int, 8>::get(long, int) "),
              testing::FieldsAre("Pool<int, 8>::get(long, int)", 3, "Pool<int, 8>::put(void*, int)", 2));
  EXPECT_THAT(parsed("free=Pool::operator<<(void*),alloc=Pool::operator>>(long, int),size=2"),
              testing::FieldsAre("Pool::operator>>(long, int)", 2, "Pool::operator<<(void*)", 1));
}

TEST_F(Runner, TheClosingLinesGiveTheAnswerAndTheNextCommand) {
  build_blocks();
  const Outcome outcome = run("tinyprof-run --preload -o 'my run' -- sh -c './blocks 2048; true'");
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("blocks (pid"), HasSubstr("more image"),
                    HasSubstr("peak 2.0 MiB, live at the end 2.0 MiB, 2,"), HasSubstr("tinyprof-analyze 'my run'\n")));
  EXPECT_THAT(run("tinyprof-run --preload -- ./blocks 2048").err,
              HasSubstr("): lost 2.0 MiB, peak 2.0 MiB, live at the end 2.0 MiB, 2,048 calls"));
  EXPECT_EQ(run("tinyprof-run --preload --quiet -- ./blocks 1").err, "");
  EXPECT_THAT(run("tinyprof-run -- ./blocks 1").err, HasSubstr("--preload was not given"));
}

TEST_F(Runner, TheClosingLinesSayWhatWasNotScanned) {
  build_blocks();
  const auto closing_lines = [&](const std::string& rest) {
    return run("tinyprof-run --preload --force -o r " + rest).err;
  };
  EXPECT_THAT(closing_lines("env A=1 ./blocks 2048"),
              AllOf(HasSubstr(": lost 2.0 MiB,"), HasSubstr("or: tinyprof-analyze leaks r\n"), Not(HasSubstr("scan"))));
  EXPECT_THAT(closing_lines("true"), AllOf(HasSubstr(": lost 0 B,"), Not(HasSubstr("leaks"))));
  EXPECT_THAT(closing_lines("--scan off ./blocks 2048"),
              AllOf(HasSubstr(": lost unknown,"), HasSubstr(") was not scanned: "), Not(HasSubstr("analyze leaks"))));
  EXPECT_THAT(closing_lines("sh -c './blocks 2048; kill -KILL $$'"),
              AllOf(HasSubstr(": lost unknown,"), HasSubstr("the images that were scanned lost 2.0 MiB")));
  EXPECT_THAT(closing_lines("sh -c 'yes | head -1'"), HasSubstr("lost leaves out 1 image with no scan, yes (pid"));
}

TEST_F(Runner, WhatCannotBeSeenIsNeverAZero) {
  build_blocks("-static");
  const Outcome outcome = run("tinyprof-run --preload -- ./blocks 5");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("static"), HasSubstr("what to do"), Not(HasSubstr("0 calls"))));
}

TEST_F(Runner, TheReceiptTellsWhatRanAndWhatItUsed) {
  const Outcome outcome = run(
      "tinyprof-run --preload -o r -- sh -c 'echo $$; dd if=/dev/zero of=/dev/null bs=32M count=1; sleep 0.1; exit 3'");
  const json run = receipt();
  EXPECT_EQ(run["schema_version"], 1);
  EXPECT_EQ(run["argv"][0], "sh");
  EXPECT_EQ(run["cwd"], canonical(path()).string());
  EXPECT_EQ(run["pid"], std::stoi(outcome.out));
  EXPECT_EQ(run["status"], "exited");
  EXPECT_EQ(run["isolation"], "process_group");
  EXPECT_EQ(run["exit_code"], 3);
  EXPECT_EQ(run["terminate_sent"], false);
  EXPECT_EQ(run["kill_sent"], false);
  EXPECT_GE(run["wall_ns"], 100'000'000);
  EXPECT_EQ(run["resource_usage_source"], "wait4");
  EXPECT_GE(run["maxrss_kib"], 32 << 10);
  EXPECT_GT(run["user_s"].get<double>() + run["system_s"].get<double>(), 0);
  EXPECT_GT(run["minor_page_faults"], 0);
  EXPECT_GT(run["voluntary_context_switches"], 0);
  EXPECT_EQ(run["processes"][0]["exit_code"], 3);
  EXPECT_EQ(run["processes"].back()["parent_pid"], run["pid"]);
  for (const json& process : run["processes"]) {
    EXPECT_TRUE(process["ledger"].is_null() || exists(path() / "r" / process["ledger"].get<std::string>()));
  }
}

TEST_F(Runner, TheCommandGetsItsEnvironmentAndFolder) {
  EXPECT_EQ(must("mkdir d; B=old C=kept tinyprof-run --preload --env 'A=1=2' --unset B --cwd d -o r -- "
                 "sh -c 'echo $A ${B-none} $C ${PWD##*/}'"),
            "1=2 none kept d\n");
  EXPECT_TRUE(exists(path() / "r/run.json"));
}

TEST_F(Runner, TheCommandInheritsSignalsAndDescriptorsUnchanged) {
  const std::string signals = "grep -E 'Sig(Blk|Ign)' /proc/self/status";
  EXPECT_EQ(must("trap '' USR1 PIPE; tinyprof-run --preload -- " + signals), must("trap '' USR1 PIPE; " + signals));
  EXPECT_EQ(must("tinyprof-run --preload -- ls /proc/self/fd 7</dev/null <&-"),
            must("ls /proc/self/fd 7</dev/null <&-"));
}

TEST_F(Runner, PipesWorkOnEitherSide) {
  EXPECT_EQ(must("echo abc | tinyprof-run --preload -- tr a X | tr c Z"), "XbZ\n");
  EXPECT_EQ(run("env --default-signal=PIPE tinyprof-run --preload -- yes | head -1; echo ${PIPESTATUS[0]}").out,
            "y\n141\n");
  // The reader sees the end of the output when the command closes it, not when the runner ends.
  must("tinyprof-run -- sh -c 'exec >&-; ./await test -e seen' | { cat; touch seen; }");
}

TEST_F(Runner, CaptureKeepsTheOutputAndTheReasonOfAFailedSpawn) {
  const Outcome outcome = run("tinyprof-run -q --capture -o r -- sh -c 'echo out; echo err >&2'");
  EXPECT_EQ(outcome.out + outcome.err, "");
  EXPECT_EQ(read("r/stdout.txt"), "out\n");
  EXPECT_EQ(read("r/stderr.txt"), "err\n");
  EXPECT_EQ(run("tinyprof-run --preload --capture --force -o r -- no-such-program").status, 127);
  EXPECT_THAT(read("r/stderr.txt"), HasSubstr("spawn failed:"));
  EXPECT_EQ(receipt()["exit_code"], 127);
  EXPECT_TRUE(receipt()["pid"].is_null());
}

TEST_F(Runner, TheOutputsNameTakesThePidTheHostAndVariables) {
  const std::string name = must("RANK=7 tinyprof-run -o 'r.%p.%h.%q{RANK}.%%' -- sh -c 'printf r.$$.$(uname -n).7.%%'");
  EXPECT_EQ(receipt(name)["status"], "exited");
}

TEST_F(Runner, ForceReplacesARecordingAndNothingElse) {
  must(
      "tinyprof-run --preload -o r -- true; echo mine >r/notes.txt; mkdir other; echo '{}' >other/run.json; echo '{}' "
      ">data.jsonl");
  const Outcome refused = run("tinyprof-run -o r -- touch ran");
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, HasSubstr("--force"));
  for (const char* name : {"other", "data.jsonl", ".", "await"}) {
    EXPECT_EQ(run(std::string("tinyprof-run --force -o ") + name + " -- touch ran").status, 125) << name;
  }
  EXPECT_FALSE(exists(path() / "ran"));
  EXPECT_EQ(read("other/run.json") + read("data.jsonl"), "{}\n{}\n");

  EXPECT_EQ(run("tinyprof-run --force -o r -- mistyped-command").status, 127);
  EXPECT_EQ(receipt()["argv"][0], "true");
  must("tinyprof-run --preload --force -o r -- echo");
  EXPECT_EQ(receipt()["argv"][0], "echo");
  EXPECT_EQ(must("ls r | grep -c ledger; cat r/notes.txt"), "1\nmine\n");
}

TEST_F(Runner, AJsonlOutputHoldsTheCommandsLastImage) {
  build_blocks();
  for (const std::string name : {"e.jsonl", "e.jsonl.zst"}) {
    must("tinyprof-run --preload -o " + name + " -- true");
    must("tinyprof-run --preload --force -o " + name + " -- sh -c './blocks 1; exec ./blocks 7'");
    std::filesystem::copy_file(path() / name, path() / ("alone." + name));
    EXPECT_EQ(overview("alone." + name)["leaked_bytes"], 7000);
    EXPECT_EQ(receipt(name + ".d")["processes"].back()["ledger"], "../" + name);
  }
}

TEST_F(Runner, TwoRunnersNeverShareARecording) {
  const Outcome outcome = run(R"(tinyprof-run -o r -- sh -c 'touch started; ./await test -e done' &
                                 ./await test -e started; tinyprof-run --force -o r -- true; echo $?; touch done; wait)");
  EXPECT_EQ(outcome.out, "125\n");
  EXPECT_EQ(receipt()["argv"][0], "sh");
}

TEST_F(Runner, AfterATimeoutNoDescendantIsLeft) {
  // The trap is inherited from the start, so it holds however slowly the processes get going.
  const Outcome outcome = run(R"(trap '' TERM
    tinyprof-run --preload -o r --timeout 1500ms --grace 20ms -- sh -c '
      sleep 600 & echo $! >child
      (setsid sleep 600 & echo $! >daemon)
      wait')");
  EXPECT_EQ(outcome.status, 124);
  EXPECT_EQ(receipt()["status"], "timed_out");
  EXPECT_EQ(receipt()["terminate_sent"], true);
  EXPECT_EQ(receipt()["kill_sent"], true);
  EXPECT_EQ(receipt()["exit_code"], 137);
  for (const char* name : {"child", "daemon"}) {
    EXPECT_GT(std::stoi(read(name)), 1);
    EXPECT_FALSE(is_alive(name));
  }
}

TEST_F(Runner, AStopLetsTheCommandEndWithinTheGrace) {
  const Outcome outcome = run(R"(
    tinyprof-run -o r --grace 60s -- sh -c 'trap "exit 9" TERM; touch started; while :; do sleep 0.05; done' &
    ./await test -e started; kill $!; wait $!)");
  EXPECT_EQ(outcome.status, 9);
  EXPECT_EQ(receipt()["status"], "stopped");
  EXPECT_EQ(receipt()["terminate_sent"], true);
  EXPECT_EQ(receipt()["kill_sent"], false);
}

TEST_F(Runner, OtherSignalsArePassedOn) {
  EXPECT_EQ(run(R"(tinyprof-run -- sh -c 'trap "exit 5" USR1; touch started; while :; do sleep 0.05; done' &
                   ./await test -e started; kill -USR1 $!; wait $!)")
                .status,
            5);
}

TEST_F(Runner, ItWaitsForADaemonAndSaysSo) {
  const Outcome outcome = run(R"(
    tinyprof-run --preload -o r -- sh -c 'setsid sh -c "./await grep -q waiting said; touch finished" & exit 4' 2>said)");
  EXPECT_EQ(outcome.status, 4);
  EXPECT_TRUE(exists(path() / "finished"));
  EXPECT_THAT(read("said"), HasSubstr("--no-wait"));
}

TEST_F(Runner, WithNoWaitADaemonRunsOn) {
  must(R"(tinyprof-run --preload --no-wait -o r -- sh -c 'setsid sh -c "./await test -e go; touch finished" &'
          test ! -e finished; touch go; ./await test -e finished)");
  EXPECT_EQ(receipt()["status"], "exited");
}

TEST_F(Runner, WhenItIsKilledTheProgramRunsOnAndTheRecordingOpens) {
  write("job",
        "touch started; while [ ! -e go ]; do read -t 0.05 <>fifo; done; for i in {1..50000}; do x=$i; done; touch "
        "finished");
  must(R"(mkfifo fifo; tinyprof-run --preload -o r -- bash job &
          ./await sh -c 'tinyprof-analyze r --format jsonl | head -1 | grep -q "\"calls\":[1-9]"'
          kill -KILL $!; wait $! || true; touch go; ./await test -e finished)");
  EXPECT_EQ(receipt()["status"], "running");
  EXPECT_EQ(overview("r")["integrity"], "incomplete");
}

TEST_F(Runner, WhenNoMoreCanBeWrittenTheProgramRunsOnAndWhatWasWrittenOpens) {
  write("job", "prlimit --pid $PPID --fsize=2000000; for i in {1..30000}; do x=$i; done; echo finished");
  const Outcome outcome = run("tinyprof-run --preload -o e.jsonl -- bash job");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_EQ(outcome.out, "finished\n");
  EXPECT_THAT(outcome.err, HasSubstr("File too large"));
  EXPECT_EQ(receipt("e.jsonl.d")["exit_code"], 0);
  EXPECT_EQ(overview("e.jsonl")["integrity"], "incomplete");
}

TEST_F(Runner, ARecordingStopsWhileAHundredthOfASmallDiskIsStillFree) {
  // The job ends once the receipt tells why the recording has. That lists grep's arguments too.
  write("job",
        "until grep -qs 'Disk[F]ull' $1/run.json; do for i in {1..3000}; do x=$RANDOM; done; done; echo finished");
  write("on_small_disk", R"(./mount -t tmpfs -o size=$1 none disk
      timeout 60 tinyprof-run --preload -o disk/$2 -- bash job disk/$3 >out; echo $? >>out
      stat -f -c '%a %b' disk; rm -rf kept; cp -r disk kept)");
  must("mkdir disk; cp $(command -v mount) .");  // The copy is not setuid.
  for (const auto& [size, name, folder] : {std::tuple{"400k", "r", "r"}, {"20m", "e.jsonl", "e.jsonl.d"}}) {
    std::istringstream blocks(must(std::string("unshare -Urm sh on_small_disk ") + size + " " + name + " " + folder));
    int available = 0;
    int total = 0;
    blocks >> available >> total;
    EXPECT_GE(available * 100, total) << name;
    EXPECT_LT(available * 2, total) << name;
    EXPECT_EQ(read("out"), "finished\n125\n");
    EXPECT_EQ(receipt(std::string("kept/") + folder)["exit_code"], 0);
    EXPECT_THAT(overview(std::string("kept/") + folder)["reasons"].dump(), HasSubstr("the disk is nearly full"));
  }
}

TEST_F(Runner, TheReceiptListsMoreImagesThanItKeepsInMemoryAndTheirPeakIsTheAnalyzers) {
  must("tinyprof-run --preload --scan off -o r -- bash -c 'for i in {1..300}; do (:); done; x=$(seq 99999); (:); (:)'");
  const json written = receipt();
  ASSERT_GE(written["processes"].size(), 304);
  for (int image = 0; const json& process : written["processes"]) EXPECT_EQ(process["image"], ++image);
  EXPECT_EQ(written["peak_rss_bytes"], overview("r")["peak_rss_bytes"]);
}

TEST_F(Runner, WithNoRoomForEveryProcessTheReceiptStillTellsHowTheRunEnded) {
  write("job", "for i in $(seq 12); do /bin/true; done; prlimit --pid $PPID --fsize=3000; exit 3");
  EXPECT_EQ(run("tinyprof-run --preload -o r -- sh job").status, 125);
  EXPECT_EQ(receipt()["status"], "exited");
  EXPECT_EQ(receipt()["exit_code"], 3);
  EXPECT_GE(overview("r")["processes"], 15);
}

}  // namespace
}  // namespace tinyprof::test
