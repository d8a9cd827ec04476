// Scans of programs that go on afterwards, and the scans that cannot be made.
#include <sys/mman.h>

#include "shared/proc/page_map.h"
#include "tests/scan/scanning.h"

namespace tinyprof::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class BusyServer : public Scanning, public testing::WithParamInterface<std::string> {};

INSTANTIATE_TEST_SUITE_P(Scan, BusyServer, testing::Values("preloaded", "attached"),
                         [](const auto& kind) { return kind.param; });

TEST_P(BusyServer, FiftyScansDoNoHarmAndFindOnlyThePlantedLeak) {
  session(R"sh(
    preloaded() { start tinyprof-run --quiet --preload -o recording -- server; }
    attached() { start server; attach; }
    )sh" + GetParam() +
          R"sh(
    sleep 0.2
    for scan in $(seq 50); do
      tinyprof-run --quiet --control recording scan
      jq '.processes[-1].lost_bytes' recording/run.json >>lost
    done
    tinyprof-run --quiet --control recording stop; touch stop; finish)sh");
  EXPECT_EQ(box.read("said"), "ready\nall results were right\n");
  const std::vector<nlohmann::json> lost = json_lines(box.read("lost"));
  ASSERT_EQ(lost.size(), 50);
  for (const uint64_t bytes : lost) EXPECT_EQ(bytes % 1009, 0);
  const uint64_t dropped = rows("top recording --by bytes --match drop_reply", "top_site").at(0)["value"];
  EXPECT_GE(lost.back(), dropped * 8 / 10);  // The last were dropped after the scan.
  EXPECT_THAT(rows("leaks recording", "leak_site").at(0)["function"].get<std::string>(), HasSubstr("drop_reply"));
  EXPECT_THAT(analyze("retainers recording").out,
              AllOf(HasSubstr("sessions (server.cpp:"), HasSubstr("open_session"), HasSubstr("Session")));
}

using RunningProgram = Scanning;

TEST_F(RunningProgram, AScanLeavesUntouchedAndSharedPagesAsTheyWere) {
  box.write("idle.c", R"(#include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    char untouched[64 << 20], *volatile shared, *volatile own;
    int main(void) {
      shared = memset(malloc(32 << 20), 1, 32 << 20);
      if (fork() != 0) { getchar(); return 0; }
      own = malloc(256 << 20);
      printf("%d\n", getpid());
      fflush(stdout);
      return getchar() == 0;
    })");
  EXPECT_EQ(session(R"sh(
    cc idle.c -o idle; start tinyprof-run --quiet --preload -o recording -- ./idle
    pages() { awk '$1 == "Anonymous:" || $1 == "Private_Dirty:" { print int($2 / 4096) }' /proc/$(cat said)/smaps_rollup
              awk '$1 == "VmPTE:" { print int($2 / 256) }' /proc/$(cat said)/status; }
    pages >before; tinyprof-run --quiet --control recording scan; pages | diff before - && cat before; finish)sh"),
            "0\n8\n0\n");
}

TEST_F(RunningProgram, ASuspendedProgramStaysSuspended) {
  EXPECT_EQ(session(R"sh(
    start tinyprof-run --quiet --preload -o recording -- bash -c 'echo $$; read word; echo $word'
    server=$(cat said); is_suspended() { grep -q '^State:.T' /proc/$server/status; }
    kill -STOP $server; await is_suspended
    tinyprof-run --quiet --control recording scan; await is_suspended
    kill -CONT $server; tell again; finish; tail -1 said)sh"),
            "again\n");
}

TEST_F(RunningProgram, TheRecordingHoldsNoneOfTheProgramsData) {
  box.write("secret.c", R"(#include <stdlib.h>
    void* volatile kept;
    static void* secret(void) {
      long* block = malloc(64);
      for (int i = 0; i < 8; ++i) block[i] = 0x4445544345544f52;  // "ROTECTED", or 4919430785438601042
      return block;
    }
    int main(void) { kept = secret(); secret(); })");
  box.must("cc secret.c -o secret");
  record("./secret", "--scan retainers");
  EXPECT_EQ(overview("r")["lost_bytes"], 64);
  const std::string ledger = analyze("export r --to jsonl -o -").out;
  EXPECT_THAT(ledger, HasSubstr("scan_names"));
  for (const std::string& form : {std::string("ROTECTED"), std::to_string(0x4445544345544f52)}) {
    EXPECT_THAT(ledger, testing::Not(HasSubstr(form)));
  }
}

class NoScan : public Scanning {
 protected:
  void expect_unknown(const std::string& flags_and_command, const std::string& reason) const {
    session("tinyprof-run --preload --quiet --force -o r " + flags_and_command + " || true");
    EXPECT_EQ(last_process()["lost_bytes"], nullptr);
    EXPECT_THAT(last_process()["not_scanned"].get<std::string>(), HasSubstr(reason));
  }
};

TEST_F(NoScan, TheReasonIsRecorded) {
  expect_unknown("--scan off -- ls", "--scan is off");
  expect_unknown("--sample 1K -- ls", "--sample");
  expect_unknown("-- bash -c 'kill -SEGV $$'", "killed by signal 11");
  box.must("echo 'int main(void) {}' | cc -static -x c - -o alone");
  expect_unknown("-- ./alone", "statically linked");
}

TEST_F(NoScan, UnderADebuggerOnlyAProgramWithOneThreadIsScanned) {
  expect_unknown("-- strace -f -o /dev/null roots_O2 threads", "a debugger or strace");
  record("strace -f -o /dev/null roots_O2 exit");
  EXPECT_EQ(lost_by_function("--pid " + last_process()["pid"].dump())["lost_in_cycle"], 200);
}

TEST_F(NoScan, AnOrdinaryUserScansAllButWhatIsNotDumpable) {
  box.write(
      "shy.c",
      "#include <stdlib.h>\n#include <sys/prctl.h>\nint main(void) { malloc(1); return prctl(PR_SET_DUMPABLE, 0); }");
  const std::string said = session(R"sh(
    cc -w shy.c -o shy; mkdir p; cp -r $BUILD/bin $BUILD/lib $BUILD/tests/scan/roots_O2 p; chmod -R a+rwX .
    as=; [ $UID != 0 ] || as="setpriv --reuid 65534 --regid 65534 --clear-groups"
    $as p/bin/tinyprof-run --preload -o shy.rec -- ./shy 2>&1
    $as p/bin/tinyprof-run --preload --quiet -o r -- p/roots_O2 threads)sh");
  EXPECT_THAT(said, AllOf(HasSubstr("lost unknown"), HasSubstr("may not be read")));
  EXPECT_EQ(lost_by_function()["lost_in_cycle"], 200);
}

TEST_F(NoScan, ARunnerWhoseFilterKillsForPtraceLivesOn) {
  box.write("confine.c", R"(#include <sys/syscall.h>
    #include <unistd.h>
    #include "recording/forbid.h"
    int main(int argc, char** argv) { forbid(SYS_ptrace, SECCOMP_RET_KILL_PROCESS); return execvp(argv[1], argv + 1); })");
  EXPECT_THAT(
      session("cc -I$FIXTURES confine.c -o confine; ./confine tinyprof-run --preload -o r -- roots_O2 threads 2>&1"),
      HasSubstr("a seccomp filter forbids ptrace"));
}

TEST(PagesWithData, AnOldKernelFindsThoseThatWereWritten) {
  constexpr uint64_t page = 4096;
  auto* const pages =
      static_cast<char*>(mmap(nullptr, 8 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  pages[2 * page] = pages[3 * page] = pages[6 * page] = 1;
  const auto start = reinterpret_cast<uint64_t>(pages);
  const auto data =
      proc::PageMap(getpid()).locate_data(proc::read_smaps(getpid()).value_or(std::vector<proc::Mapping>()), {});
  std::vector<Span> found;
  each_within(data.value_or(std::vector<Span>()), {start, start + 8 * page},
              [&](Span run) { found.push_back({run.start - start, run.end - start}); });
  EXPECT_EQ(found, (std::vector<Span>{{2 * page, 4 * page}, {6 * page, 7 * page}}));
  munmap(pages, 8 * page);
}

}  // namespace
}  // namespace tinyprof::test
