// Every program starts as it does natively, whoever starts it, and one that cannot be recorded is named with the cause.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/agent/recording.h"

namespace tinyprof::test {
namespace {

using testing::HasSubstr;

// Older sanitizers fail now and then in a PIE, where addresses are randomised as widely as new kernels do it.
class Launching : public testing::Test {
 protected:
  Launching() {
    sandbox.must(R"(cc -static $FIXTURES/recording/launcher.c -o launcher; cp $FIXTURES/recording/service.c .
                    cc -O1 -g -no-pie service.c -o service)");
  }

  // Gives the reasons why the recording is incomplete.
  std::string run_as_natively(const std::string& command) {
    SCOPED_TRACE(command);
    // The shell sets `_` to the program that it starts.
    const Outcome native = sandbox.run("env -u _ " + command);
    const Outcome recorded = sandbox.run("env -u _ tinyprof-run --preload -q --force --timeout 60s -o r -- " + command);
    EXPECT_EQ(native.status, 0) << native.err;
    EXPECT_EQ(recorded.status, 0);
    EXPECT_EQ(recorded.out, native.out);
    EXPECT_EQ(recorded.err, native.err);
    return Recording(sandbox, "r").overview()["reasons"].dump();
  }

  void expect_unrecorded_under_any_parent(const std::string& command, const std::string& cause) {
    for (const char* parent : {"", "env ", "./launcher "})
      EXPECT_THAT(run_as_natively(parent + command), HasSubstr(cause));
  }

  Sandbox sandbox;
};

TEST_F(Launching, ASanitizersBuildRuns) {
  sandbox.must(
      "cc -no-pie -fsanitize=address service.c -o gcc_build; clang -no-pie -fsanitize=address service.c -o "
      "clang_build");
  for (const char* program : {"./gcc_build 0", "./clang_build 0"})
    expect_unrecorded_under_any_parent(program, "a sanitizer");
}

TEST_F(Launching, ASanitizerStillFindsWhatItFindsNatively) {
  sandbox.must("cc -g -no-pie -fsanitize=address service.c -o sanitized");
  const Outcome outcome = sandbox.run("tinyprof-run --preload -o r -- ./launcher ./sanitized 9");
  EXPECT_THAT(outcome.err, testing::ContainsRegex("#0 [^\n]*malloc[^\n]*\n *#1 [^\n]* in serve "));
  EXPECT_EQ(outcome.status, sandbox.run("./sanitized 9").status);
}

TEST_F(Launching, APreloadedSanitizerRuns) {
  const std::string preload = "env LD_PRELOAD=$(cc -print-file-name=libasan.so) ";
  EXPECT_THAT(run_as_natively(preload + "./service 0"), HasSubstr("a sanitizer"));
  EXPECT_EQ(sandbox.must(preload + "./launcher ./service 0"), "done\n");
  EXPECT_EQ(
      sandbox.must(
          "tinyprof-run --preload -o s --env LD_PRELOAD=$(cc -print-file-name=libasan.so) -- ./launcher ./service 0"),
      "done\n");
}

TEST_F(Launching, AGoParentsChildrenRunAndAreRecorded) {
  sandbox.write("parent.go", R"(package main
import "C"
import ("os"; "os/exec")
func main() {
  child := exec.Command(os.Args[1], os.Args[2:]...)
  child.Env = append(os.Environ(), "ADDED=1")
  child.Stdout, child.Stderr = os.Stdout, os.Stderr
  if child.Run() != nil { os.Exit(1) }
})");
  sandbox.must(R"(GOCACHE=$BUILD/go-cache go build parent.go; cc -no-pie -fsanitize=address service.c -o sanitized
                  cc -O1 -g $FIXTURES/hazards/process_title.c -o title)");
  EXPECT_THAT(run_as_natively("./parent ./sanitized 0"), HasSubstr("a sanitizer"));
  run_as_natively("./parent env");
  run_as_natively("env LD_PRELOAD=libm.so.6 ./parent ./title");
  EXPECT_EQ(Recording(sandbox, "r").in("title_leak", "leaked"), 100);
}

TEST_F(Launching, AMuslProgramRuns) {
  sandbox.must("musl-gcc service.c -o with_musl");
  expect_unrecorded_under_any_parent("./with_musl 5 reap", "uses musl");
}

// A copy of an old glibc, less a function that came with 2.28.
TEST_F(Launching, AProgramOnAGlibcThatIsTooOldRuns) {
  sandbox.must(std::string(on_glibc_2_31) + R"(mkdir old
      perl -0777 -pe 's/statx\0/stat_\0/g' $SYSROOT/lib/x86_64-linux-gnu/libc.so.6 >old/libc.so.6
      cc service.c -o on_old -Wl,--enable-new-dtags)");
  expect_unrecorded_under_any_parent("env LD_LIBRARY_PATH=$PWD/old ./on_old 5 reap", "runs on a glibc older than 2.28");
}

TEST_F(Launching, WhereTheAgentCannotBeLoadedTheLoaderIsNotAsked) {
  EXPECT_THAT(run_as_natively(R"(unshare -Urm sh -c "mount --bind $BUILD/lib $BUILD/lib &&
                                 mount -o remount,bind,noexec $BUILD/lib && ./service 1")"),
              HasSubstr("cannot load the agent"));
}

TEST_F(Launching, OurVariablesDoNotTakeAnExecOverTheLimit) {
  sandbox.write("fill.c", R"(#include <string.h>
    #include <unistd.h>
    static char text[131072];
    int main() {
      memset(text, 'x', sizeof text - 1);
      for (char* start = text;; start += 16) execve("./service", (char*[]){"service", "1", start, 0}, 0);
    })");
  sandbox.must("cc fill.c -o fill");
  EXPECT_THAT(run_as_natively("prlimit --stack=$((512 << 10)) ./fill"),
              HasSubstr("no room left for the agent's variables"));
}

TEST_F(Launching, LddListsWhatItListsNatively) {
  for (const char* command : {"ldd ./service", "/lib64/ld-linux-x86-64.so.2 --list ./service"}) {
    EXPECT_EQ(run_as_natively("sh -c '" + std::string(command) + " | sed s/0x.*//'"), "[]");
  }
}

TEST_F(Launching, GlibcsHeapChecksStayOn) {
  sandbox.write("overrun.c", R"(#include <malloc.h>
    #include <string.h>
    int main() { char* block = malloc(100); block[100] ^= 1; free(block); })");
  const std::string checked = "env LD_PRELOAD=libc_malloc_debug.so.0 MALLOC_CHECK_=3 ./overrun";
  EXPECT_EQ(sandbox.run("cc -w -g overrun.c -o overrun; ./overrun").status, 0);
  EXPECT_EQ(sandbox.run("ulimit -c 0; " + checked).status, 134);
  EXPECT_EQ(sandbox.run("ulimit -c 0; tinyprof-run --preload -o r -- " + checked).status, 134);
  EXPECT_EQ(Recording(sandbox, "r").in("main", "bytes"), 100);
}

TEST_F(Launching, TheTitleHasAllItsRoomWhateverElseIsPreloaded) {
  sandbox.must("cc -O1 -g $FIXTURES/hazards/process_title.c -o title");
  for (const char* variables : {"A=1", "LD_PRELOAD= A=1", "A=1 LD_PRELOAD=libm.so.6 B=2"}) {
    for (const char* parent : {" ", " ./launcher "}) {
      run_as_natively(std::string("env -i ") + variables + parent + "./title");
      EXPECT_EQ(Recording(sandbox, "r").in("title_leak", "leaked"), 100);
      run_as_natively(std::string("env -i ") + variables + parent + "/usr/bin/env");
    }
  }
}

TEST_F(Launching, TwoJobsInSandboxesWithNoProcAreToldApart) {
  sandbox.must("cp $(command -v mount) .");  // The copy is not setuid.
  const std::string job = "unshare -Urmpf sh -c './mount -t tmpfs none /proc; ./service 100000'";
  EXPECT_EQ(run_as_natively("sh -c \"" + job + " & " + job + "; wait\""), "[]");
  EXPECT_EQ(Recording(sandbox, "r").in("serve", "calls"), 200'000);
}

}  // namespace
}  // namespace tinyprof::test
