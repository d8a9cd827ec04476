#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "runner/rounds/line_pattern.h"
#include "shared/proc/memory.h"
#include "tests/support/json_lines.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Rounds : public testing::Test, protected Sandbox {
 protected:
  Rounds() {
    must("cp $BUILD/fixtures/startup_app app; mkdir tmp");
    write("lib", R"(metric() { echo "TINYPROF_METRIC $1" >&2; }
                    ready() { metric '{"event":"up"}'; }
                    echo >>count; round=$(wc -l <count))");
  }
  ~Rounds() override { EXPECT_EQ(must("ls -A tmp"), "") << "a copy was left behind"; }

  // Later flags win over these.
  const std::string runner =
      "TMPDIR=$PWD/tmp tinyprof-run --force -o r --rounds 1 --settle 0 --idle 20ms --exit-wait 0 ";
  Outcome rounds(const std::string& flags) { return run(runner + flags); }
  json result() { return json::parse(read("r/startup.json")); }
  json measure(const std::string& flags) {
    must(runner + flags);
    return result();
  }
  // A script that has the functions above.
  std::string script(const std::string& text) {
    write("program", ". ./lib\n" + text);
    return " --ready up -- sh program";
  }
};

TEST_F(Rounds, AKnownDelayLoadAndMemoryGiveThoseFigures) {
  const json report =
      measure("7</dev/null --ready loaded --settle 200ms --idle 1500ms --mappings -- ./app 300 10 48 3 9");
  const json& run = report["runs"][0];
  EXPECT_EQ(run["milestones_ms"]["first_frame"], 12.5);
  EXPECT_GE(run["milestones_ms"]["loaded"], 300);
  EXPECT_GE(run["observed_ms"]["loaded"], run["milestones_ms"]["loaded"]);
  EXPECT_NEAR(run["idle"]["idle_cpu_percent"], 10, 4);
  EXPECT_GE(run["idle"]["idle_sample_seconds"], 1.5);
  EXPECT_EQ(run["idle"]["idle_settle_seconds"], 0.2);
  EXPECT_NEAR(run["idle"]["pss_anon_kib"], 50 << 10, 2 << 10);
  EXPECT_EQ(run["idle"]["threads"], 3);
  EXPECT_EQ(run["idle"]["file_descriptors"], 9);

  const json& mappings = run["mapping_report"];
  int rss = 0;
  for (const json& mapping : mappings["mappings"]) rss += mapping["rss_kib"].get<int>();
  EXPECT_NEAR(rss, run["idle"]["rss_kib"], 256);
  EXPECT_EQ(mappings["mapping_count"], mappings["mappings"].size());
  EXPECT_NEAR(mappings["by_kind"]["anonymous"]["rss_kib"], 50 << 10, 2 << 10);
  EXPECT_GT(mappings["by_kind"]["executable"]["mapping_count"], 0);
  EXPECT_THAT(mappings.dump(), Not(HasSubstr("/")));

  EXPECT_EQ(report["schema_version"], 2);
  EXPECT_EQ(report["identity"]["binary_sha256"], must("sha256sum app").substr(0, 64));
  EXPECT_EQ(report["configuration"]["timeout_seconds"], 45);
  EXPECT_NE(kill(run["pid"], 0), 0);
}

TEST_F(Rounds, TheSummaryHasMediansAndSpreads) {
  const Outcome outcome = rounds("--rounds 4 --identity 'cc=echo 12.2' --identity gone=false" + script(R"(
    metric "{\"event\":\"frame\",\"elapsed_ms\":$((round * round))}"
    [ $round -gt 1 ] && metric '{"event":"warm_cache_loaded","hit":true,"elapsed_ms":7}'
    metric '{"event":'; metric '[1]'; metric '{"elapsed_ms":1}'
    echo 'TINYPROF_METRIC {"event":"on_stdout","elapsed_ms":1}'
    ready; exec sleep 600)"));
  const json summary = result()["summary"];
  EXPECT_EQ(summary["rounds"], 4);
  EXPECT_EQ(summary["warm_cache_hits"], 3);
  EXPECT_EQ(summary["median_milestones_ms"].size(), 3);
  EXPECT_EQ(summary["median_milestones_ms"]["frame"], 6.5);  // Of 1, 4, 9 and 16.
  EXPECT_EQ(summary["median_milestones_ms"]["warm_cache_loaded"], 7);
  EXPECT_EQ(summary["spread_milestones_ms"]["frame"], (json{{"min", 1}, {"max", 16}, {"stdev", std::sqrt(43.0)}}));
  EXPECT_EQ(result()["identity"]["cc"], "12.2");
  EXPECT_EQ(result()["identity"]["gone"], "unavailable");
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(run("tinyprof-analyze r").err, HasSubstr("ran without --preload"));
  EXPECT_THAT(must("tinyprof-analyze diff r r"), HasSubstr("6.5 ms"));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("round 4 of 4: "), HasSubstr("6.5 ms      1.0 ms     16.0 ms")));
}

TEST_F(Rounds, EachRoundHasFreshCopiesAndTheOriginalsNeverChange) {
  must(R"(mkdir -p data/locked cache; echo one >data/file; echo warm >cache/file; ln -s $PWD/data/file data/link
          mkfifo data/fifo; touch -d @1000000000 cache/file)");
  measure("--rounds 2 --data-dir data --cache-dir cache --app-name mail" + script(R"(
    d=$XDG_DATA_HOME/mail c=$XDG_CACHE_HOME/mail
    echo $(cat $d/link $c/file) $(stat -c %Y $c/file) >>seen
    echo more >>$d/link; rm $c/file; touch $d/locked/new; chmod 0 $d/locked
    ready; exec sleep 600)"));
  EXPECT_EQ(read("seen"), "one warm 1000000000\none warm 1000000000\n");
  EXPECT_EQ(read("data/file") + read("cache/file") + must("ls data/locked"), "one\nwarm\n");
}

TEST_F(Rounds, ALineThatLibcHoldsBackOrThatNeverEndsIsSeen) {
  EXPECT_GE(
      measure(R"(--ready-line 'on \d+ sockets$' -- ./app 200 0 1 1 3)")["summary"]["median_milestones_ms"]["ready"],
      200);
  EXPECT_EQ(rounds(R"(--ready-line '^db> ' -- sh -c 'printf "\033[1mdb\033[0m> "; exec sleep 600')").status, 0);
}

TEST_F(Rounds, AFloodOfOutputDoesNotBlock) {
  const json report = measure(
      "--ready-line '.*done' -- sh -c '"
      "seq 200000; seq 200000 >&2; head -c 3000000 /dev/zero | tr \"\\0\" x >&2; "
      "echo done >&2; exec yes'");
  EXPECT_EQ(report["status"], "complete");
}

TEST_F(Rounds, TheRealProgramIsMeasuredBehindALauncher) {
  const std::string app = "./app 0 0 0 5 3";
  for (const std::string& launcher : {
           "sh -c 'exec " + app + "'",
           "bash -c 'sleep 600 & " + app + "; true'",
           "sh -c 'setsid " + app + " &'",
           "timeout 600 sh -c '" + app + " | cat'",
           "python3 -c 'import subprocess; subprocess.run(\"" + app + "\".split())'",
       }) {
    const json run = measure("--ready loaded --settle 100ms -- " + launcher)["runs"][0];
    EXPECT_EQ(run["process"], "app") << launcher;
    EXPECT_EQ(run["idle"]["threads"], 5);
    EXPECT_NE(kill(run["pid"], 0), 0);
  }
  EXPECT_EQ(measure("--ready loaded --process bash -- bash -c '" + app + "; true'")["runs"][0]["process"], "bash");
  EXPECT_THAT(rounds("--ready loaded --process ap -- " + app).err,
              HasSubstr("no process is called 'ap'; running are app"));
}

TEST_F(Rounds, ExpectationsAreCheckedWithTheirTypes) {
  const std::string program = "--event-prefix renderer=RENDERER" + script(R"(
    echo 'RENDERER {"event":"selected","active":"cpu","gpu":false,"text":"false","size":{"w":2}}' >&2
    ready; exec sleep 600)");
  EXPECT_EQ(rounds("--expect renderer_selected.active=cpu --expect renderer_selected.gpu=false "
                   "--expect renderer_selected.size.w=2.0 " +
                   program)
                .status,
            0);
  for (const auto& [expectation, message] :
       std::vector<std::pair<std::string, std::string>>{{"renderer_selected.active=gpu", "but it is \"cpu\""},
                                                        {"renderer_selected.text=false", "but it is \"false\""},
                                                        {"renderer_selected.other=1", "no such key"},
                                                        {"absent.key=1", "did not come"}}) {
    const Outcome outcome = rounds(("--expect " + expectation + " ").append(program));
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(Rounds, ADeathGivesTheEndOfStandardErrorAndKeepsFinishedRounds) {
  const Outcome outcome = rounds("--rounds 5" + script(R"(
    setsid sleep 600 & echo $! >daemon
    if [ $round = 3 ]; then seq 100 >&2; echo 'no database' >&2; exit 7; fi
    ready; exec sleep 600)"));
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("round 3 of 5: the program exited with status 7 before it was ready"),
                                 HasSubstr("| 90\n"), HasSubstr("| no database\n"), Not(HasSubstr("| 89\n"))));
  EXPECT_EQ(result()["status"], "failed");
  EXPECT_EQ(result()["runs"].size(), 2);
  EXPECT_NE(kill(std::stoi(read("daemon")), 0), 0);
}

TEST_F(Rounds, EachWayToFailHasItsMessage) {
  const Outcome late = rounds("--timeout 200ms" + script("exec sleep 600"));
  EXPECT_EQ(late.status, 124);
  EXPECT_THAT(late.err, HasSubstr("the milestone 'up' did not come"));
  const Outcome early = rounds("--settle 600s" + script("ready"));
  EXPECT_EQ(early.status, 125);
  EXPECT_THAT(early.err, HasSubstr("while it settled"));
  EXPECT_THAT(rounds("--idle 600s" + script("ready; sleep 0.2; kill -KILL $$")).err, HasSubstr("died of signal 9"));
  EXPECT_EQ(rounds("-- no-such-program").status, 127);
  EXPECT_EQ(rounds("--settle 600s" + script("kill $PPID; exec sleep 600")).status, 143);
}

TEST_F(Rounds, AProgramMayBeToldWhenToExitAndMustThenExitWell) {
  const Outcome outcome = rounds(
      "--exit-after-env STAY_MS --exit-wait 600s --ready loaded -- sh -c 'echo $STAY_MS >told; ./app 0 0 0 1 3; exit "
      "4'");
  EXPECT_EQ(read("told"), "1520\n");
  EXPECT_THAT(outcome.err, HasSubstr("exited with status 4 after it was measured"));
}

TEST_F(Rounds, PreloadRecordsOneMoreRoundWithItsMilestonesAsMarks) {
  const json report = measure("--rounds 2 --preload --ready loaded -- ./app 50 0 8 1 3");
  EXPECT_EQ(report["summary"]["rounds"], 2);
  EXPECT_EQ(report["runs"].size(), 2);
  EXPECT_EQ(report["recorded_run"]["pid"], json::parse(read("r/run.json"))["pid"]);
  const json overview = json_lines(must("tinyprof-analyze r --format jsonl --until loaded"))[0];
  EXPECT_EQ(overview["integrity"], "complete");
  EXPECT_NEAR(overview["peak_bytes"], 8 << 20, 16 << 10);
  EXPECT_EQ(run("tinyprof-analyze r --since first_frame").status, 0);
}

TEST_F(Rounds, RedisOnAUnixSocket) {
  const json report = measure(
      "--rounds 2 --ready-line '[Rr]eady to accept' -- "
      "redis-server --port 0 --unixsocket redis.sock --save ''");
  EXPECT_EQ(report["runs"][1]["process"], "redis-server");
  EXPECT_GT(report["summary"]["median_milestones_ms"]["ready"], 0);
  EXPECT_GT(report["summary"]["median_idle"]["threads"], 1);
  EXPECT_FALSE(exists(path() / "redis.sock"));  // It had the time to shut down.
}

TEST_F(Rounds, AWindowUnderXvfbAndNotTheServer) {
  write("window", "xlogo -title fixture & until xwininfo -name fixture 2>/dev/null; do sleep 0.02; done; wait");
  // Without -noreset the server restarts whenever xwininfo leaves, and may turn xlogo away.
  const json run = measure(
      "--ready-line IsViewable\\|IsUnMapped --settle 200ms --mappings -- xvfb-run -a -s -noreset sh window")["runs"][0];
  EXPECT_EQ(run["process"], "xlogo");
  EXPECT_GT(run["mapping_report"]["by_kind"]["shared_library"]["rss_kib"], 0);
  must("rm -rf tmp/xvfb-run.*");  // Its own, which it does not remove when it is stopped.
}

TEST(LinePattern, IsGrepsWithDigitsAndIgnoresColours) {
  const runner::LinePattern pattern(R"(^port [\d.]+:\d{2} \[ok\]$)");
  EXPECT_TRUE(pattern.matches("\x1b[32mport\x1b[0m 1.2:80 [ok]", true));
  EXPECT_FALSE(pattern.matches("port d:dd [ok]", true));
  EXPECT_FALSE(pattern.matches("port 1.2:80 [ok]", false));
}

TEST(MappingKinds, FollowThePath) {
  for (const auto& [path, kind] :
       std::vector<std::pair<std::string, std::string>>{{"/opt/app", "executable"},
                                                        {"[heap]", "heap"},
                                                        {"[stack:7]", "stack"},
                                                        {"", "anonymous"},
                                                        {"[anon:arena]", "anonymous"},
                                                        {"[anon_shmem:a]", "shared_memory"},
                                                        {"[vdso]", "kernel_mapping"},
                                                        {"/SYSV00000000", "shared_surface_candidate"},
                                                        {"/memfd:Wayland-shm", "shared_surface_candidate"},
                                                        {"/dev/shm/queue", "shared_memory"},
                                                        {"/a/Sans.TTF", "font_file"},
                                                        {"/a/mail.db-wal", "database_file"},
                                                        {"/lib/libc.so.6", "shared_library"},
                                                        {"/a.so.d/x.sock", "other_file"}}) {
    EXPECT_EQ(name_of(proc::kind_of_mapping(path, "/opt/app")), kind) << path;
  }
}

}  // namespace
}  // namespace tinyprof::test
