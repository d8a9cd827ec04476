// What an attached recording says. The right figures follow from fixtures/attach/obedient.c.
#include "tests/attach/session.h"

namespace tinyprof::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using AttachFigures = AttachSession;

constexpr int planted_bytes = 37 * 1001;
constexpr int planted_calls = 37 + 500;

TEST_F(AttachFigures, APlantedLeakIsFoundToTheByteAndOnlyInTheWindow) {
  must("start obedient; tell leak; attach; tell leak free_old; detach; tell leak; finish");
  const auto summary = overview();
  EXPECT_EQ(summary["integrity"], "complete");
  EXPECT_EQ(summary["leaked_bytes"], planted_bytes);
  EXPECT_EQ(summary["calls"], planted_calls);
  EXPECT_THAT(folded("leaked"), ContainsRegex("main;serve;obey;leak_planted[^ ]* 37037\n"));

  int untracked_frees = 0;
  for (const auto& event : json_lines(box.must("tinyprof-analyze export recording --to jsonl -o -"))) {
    untracked_frees += event.value("kind", "") == "free" && !event.value("tracked", true) ? 1 : 0;
  }
  EXPECT_EQ(untracked_frees, 100);
  const auto receipt = nlohmann::json::parse(box.read("recording/run.json"));
  EXPECT_EQ(receipt["status"], "stopped");
  EXPECT_EQ(receipt["argv"], nlohmann::json::array({"obedient"}));
  EXPECT_EQ(receipt["processes"][0]["origin"], "attach");
}

TEST_F(AttachFigures, TheyAreTheSameOnAnOldGlibcAndAnOldKernel) {
  must("cc $FIXTURES/portable/without.c -o without\n" + std::string(on_glibc_2_31) +
       R"(build() { cc -g -I$SOURCE/include $FIXTURES/attach/obedient.c -ldl "$@"; }
          build -pthread -o old-pthread; build -Wl,--defsym=pthread_{create,join}=main -o old)");
  for (const std::string program : {"./old", "./old-pthread"}) {
    // The program has the same filters as the runner, which therefore need not read them.
    must(
        "./without $(./without --list | grep -v DONTFORK | paste -sd,) bash -ec 'source $FIXTURES/attach/steps.sh\n"
        "start " +
        program + R"sh(; before=$(code_of_libc); visit 1; attach; tell leak saved; detach; tell compare
         [ "$(code_of_libc)" = "$before" ]; [ "$(rings_of $program)" = 0 ]; finish')sh");
    const auto summary = overview();
    EXPECT_EQ(summary["integrity"], "complete") << summary["reasons"];
    EXPECT_EQ(summary["leaked_bytes"], planted_bytes + 5003);
    EXPECT_THAT(folded("leaked"), ContainsRegex("main;serve;obey;leak_planted[^ ]* 37037\n"));
  }
}

// The runner has a user namespace, in which it may enter the container's network namespace as root may.
TEST_F(AttachFigures, AnOldKernelCanAttachToAContainer) {
  must(R"sh(cc $FIXTURES/portable/without.c -o without
            unshare --map-root-user ./without pidfd_getfd bash -ec 'source $FIXTURES/attach/steps.sh
              start unshare --net --pid --fork --kill-child --mount-proc traceable obedient
              outer=$program; program=$(pgrep -P $outer)
              attach --trust-seccomp; tell leak; detach; program=$outer; finish')sh");
  EXPECT_EQ(overview()["leaked_bytes"], planted_bytes);
}

TEST_F(AttachFigures, ThreadsHaveTheNamesFromBeforeAndThoseGivenSince) {
  must(
      "cc -g -pthread $FIXTURES/figures/named_threads.c -o named; start ./named attached; attach; tell go; detach; "
      "finish");
  EXPECT_EQ(box.must("tinyprof-analyze top recording --by bytes --group thread-name --match ^take$ --format jsonl | "
                     R"(jq -j 'select(.kind == "top_site") | .thread_name, " ", .value / 1048576, " "')"),
            "late 11 new 4 old 3 ");
}

TEST_F(AttachFigures, PointersSavedBeforeAreSeenAndStayEqualHoweverTheProgramIsLinked) {
  for (const std::string command :
       {"obedient", "obedient_stripped", "obedient_fixed", "/lib64/ld-linux-x86-64.so.2 $PROGRAMS/obedient",
        "env LD_PRELOAD=libjemalloc.so.2 obedient", "env LD_PRELOAD=libtcmalloc_minimal.so.4 obedient",
        "env LD_PRELOAD=libmimalloc.so obedient"}) {
    SCOPED_TRACE(command);
    must("start " + command + "; visit 1; attach; tell saved leak compare; detach TERM; tell compare saved; finish");
    const auto summary = overview();
    EXPECT_EQ(summary["integrity"], "complete");
    EXPECT_EQ(summary["leaked_bytes"], planted_bytes + 5003);
    EXPECT_EQ(summary["calls"], planted_calls + 2);
  }
}

// The older distributions have jemalloc 5.2, whose `operator new` is such a one.
TEST_F(AttachFigures, AnOperatorThatBeginsWithACallIsSeenThroughASavedPointer) {
  box.write("allocator.c", R"(void* __libc_malloc(long); void __libc_free(void*);
      void* malloc(long size) { void* volatile block = __libc_malloc(size); return block; }
      void free(void* block) { void* volatile copy = block; __libc_free(copy); }
      asm(".text; .globl _Znwm; .type _Znwm, @function; _Znwm: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16;"
          "call malloc@plt; pop %rbp; .cfi_def_cfa_offset 8; ret; .cfi_endproc; .size _Znwm, . - _Znwm");)");
  box.write("user.c", R"(void* _Znwm(long); int getchar(), puts(const char*), fflush(void*);
      int main() {
        void* (*volatile saved)(long) = _Znwm;
        for (; puts("ready"), fflush(0), getchar() == '\n';) saved(777);
      })");
  must(
      "cc -w -fno-builtin -shared -fPIC allocator.c -o allocator.so; cc -w user.c ./allocator.so -o user\n"
      "start ./user; tell ''; attach; tell '' ''; detach; tell ''; finish");
  EXPECT_EQ(overview()["integrity"], "complete") << overview()["reasons"];
  EXPECT_EQ(overview()["leaked_bytes"], 2 * 777);
}

TEST_F(AttachFigures, AnAllocatorsOwnEntryPointsAreSeenThroughSavedPointers) {
  must(
      "cc -g $FIXTURES/allocators/every_entry_point.c -o every\n"
      "cc -g $FIXTURES/allocators/every_entry_point.c -o linked -rdynamic -ljemalloc_pic -lm");
  for (const std::string command :
       {"env LD_PRELOAD=libjemalloc.so.2 ./every", "./every libmimalloc.so", "./linked",
        "env LD_PRELOAD=libtcmalloc_minimal.so.4 ./every", "env LD_PRELOAD=libmimalloc.so ./every"}) {
    SCOPED_TRACE(command);
    const std::string truth =
        must("start " + command + "; tell go; visit 1; attach; tell go; detach; tell go; finish; tail -n 1 said");
    const auto summary = overview();
    EXPECT_EQ(summary["integrity"], "complete");
    EXPECT_EQ(summary["calls"].dump() + " " + summary["leaked_bytes"].dump() + "\n", truth);
  }
}

TEST_F(AttachFigures, APrefixedAllocatorAndAPoolAreHookedEachTimeAndLeftAsTheyWere) {
  must("sh $FIXTURES/allocators/prefix_jemalloc.sh; cc -O2 -g $FIXTURES/allocators/two_heaps.c libprefixed.a -lm -o p");
  must(R"sh(start ./p wait; tell go
      text() { dd if=/proc/$program/mem bs=4096 skip=$((0x$1 / 4096)) count=$(((0x$2 - 0x$1) / 4096)) status=none | cksum; }
      code=$(awk '$2 == "r-xp" { sub("-", " ", $1); print $1; exit }' /proc/$program/maps)
      before=$(text $code)
      for round in 1 2; do
        attach --pool alloc=take_node,size=1,free=give_node; tell go; [ "$(text $code)" != "$before" ]; detach
        [ "$(text $code)" = "$before" ]
      done
      tinyprof-run --attach $program --pool alloc=take_node,size=1,free=give_nod -o none 2>error && exit 1
      finish)sh");
  EXPECT_EQ(overview()["integrity"], "complete");
  EXPECT_THAT(folded("leaked"), ContainsRegex("in_jemalloc[^ ]* 50000\n"));
  EXPECT_THAT(folded("leaked"), ContainsRegex("in_glibc[^ ]* 3000\n"));
  EXPECT_THAT(folded("leaked", "--pool take_node"), ContainsRegex("in_pool[^ ]* 240\n"));
  EXPECT_THAT(box.read("error"), HasSubstr("the nearest is `give_node`"));
}

// At a thread's end, glibc passes its cached blocks to free a second time.
TEST_F(AttachFigures, TheAllocatorsCallsToItselfAreNotTheProgramsAndLibcsOtherCallsAre) {
  for (const std::string program : {"obedient", "obedient_fixed"}) {
    must("start " + program + "; attach; tell thread; detach; finish");
    EXPECT_THAT(folded("bytes"), ContainsRegex("use_thread_cache[^ ]* 40\n"));
    EXPECT_THAT(folded("bytes"), HasSubstr("pthread_create"));
    for (const auto& event : json_lines(box.must("tinyprof-analyze export recording --to jsonl -o -"))) {
      EXPECT_FALSE(event.value("kind", "") == "free" && !event.value("tracked", true)) << event;
    }
  }
}

TEST_F(AttachFigures, PageOperationsAndLibrariesLoadedLaterAreSeen) {
  must(R"(start obedient; attach; tell large "load $PROGRAMS/plugin.so"; detach
          tell "load $PROGRAMS/plugin.so"; mv recording first
          attach; tell "load $PROGRAMS/plugin.so"; detach; finish)");
  EXPECT_THAT(folded("bytes"), ContainsRegex("plugin_leak[^ ]* 14002\n"));
  box.must("rm -r recording; mv first recording");
  EXPECT_THAT(folded("leaked"), ContainsRegex("plugin_leak[^ ]* 7001\n"));
  // glibc adds its header, and rounds up to a page.
  EXPECT_THAT(folded("growth"), ContainsRegex("serve;obey[^ ]* " + std::to_string((64 << 20) + 4096) + "\n"));
}

TEST_F(AttachFigures, TheAgentMayLieFarFromLibc) {
  must("start obedient; tell crowd; attach; tell saved large; detach; tell saved; finish");
  EXPECT_EQ(overview()["integrity"], "complete");
  EXPECT_EQ(overview()["leaked_bytes"], 5003 + (64 << 20));
  EXPECT_THAT(folded("growth"), HasSubstr(std::to_string((64 << 20) + 4096)));
}

TEST_F(AttachFigures, MarksFromTheProgramAndFromSignalsMakeWindows) {
  must(R"(start obedient; attach; tell saved "mark one" leak "mark two" saved
          kill -USR1 $runner; await grep -q 'set mark1' runner.log; tell large
          await grep -qs '"pid"' recording/run.json; detach; tell "mark unheard"; finish)");
  EXPECT_EQ(overview("--since one --until two")["leaked_bytes"], planted_bytes);
  EXPECT_EQ(overview("--since mark1")["leaked_bytes"], 64 << 20);
  EXPECT_EQ(overview("--since 0s --until 1h")["leaked_bytes"], planted_bytes + 2 * 5003 + (64 << 20));
}

TEST_F(AttachFigures, SamplingEstimatesAndTheNextAttachIsExactAgain) {
  must(
      "start obedient; TINYPROF_SAMPLE_SEED=1 attach --sample 16K; tell many free_old; detach; mv recording sampled\n"
      "attach; tell leak; detach; finish");
  EXPECT_EQ(overview()["leaked_bytes"], planted_bytes);
  box.must("rm -r recording; mv sampled recording");
  const auto summary = overview();
  EXPECT_NEAR(summary["leaked_bytes"].get<double>(), 400000 * 250, 400000 * 250 * 0.05);
  EXPECT_LT(summary["events"], 20000);
}

TEST_F(AttachFigures, NamesSurviveAReplacedBinaryAndOtherNamespaces) {
  must(R"(cp $PROGRAMS/obedient server; start ./server; rm server; cp /bin/true server
          attach; tell leak; detach; finish)");
  EXPECT_THAT(folded("leaked"), ContainsRegex("obey;leak_planted[^ ]* 37037\n"));

  // Its root folder has no agent and no /proc, and the program's path leads elsewhere outside.
  must(R"script(mkdir -p root/bin; cp $PROGRAMS/obedient root/bin/true; cp $PROGRAMS/traceable root/bin
          ldd $PROGRAMS/obedient | grep -o '/[^ ]*' | xargs cp --parents -t root
          start unshare --map-root-user --mount --net --ipc --pid --fork --kill-child --root=root /bin/traceable /bin/true
          outer=$program; program=$(pgrep -P $outer)
          attach; tell leak; detach; echo -n $program >pid; program=$outer; finish)script");
  EXPECT_THAT(folded("leaked"), ContainsRegex("obey;leak_planted[^ ]* 37037\n"));
  EXPECT_EQ(overview()["integrity"], "complete");
  EXPECT_EQ(nlohmann::json::parse(box.read("recording/run.json"))["processes"][0]["pid"], std::stoi(box.read("pid")));
}

TEST_F(AttachFigures, AForkedChildIsRecordedAndLeftToo) {
  EXPECT_EQ(must(R"(start obedient; native=$(code_of_libc); attach; tell fork; detach
                    parent=$program; program=$(pgrep -P $parent)
                    rings_of $program; code_of_libc | grep -cx "$native"; program=$parent; finish)"),
            "0\n1\n");
  EXPECT_EQ(overview()["processes"], 2);
  EXPECT_THAT(folded("leaked"), ContainsRegex("obey[^ ]* 3003\n"));
}

TEST_F(AttachFigures, AnExitEndsTheRecordingAndAnExecDoesNot) {
  must("start obedient; attach; tell leak; echo exit >&3; wait $runner; wait $program || test $? = 7");
  EXPECT_EQ(overview()["leaked_bytes"], planted_bytes);
  const auto receipt = nlohmann::json::parse(box.read("recording/run.json"));
  EXPECT_EQ(receipt["status"], "exited");
  EXPECT_EQ(receipt["exit_code"], 7);

  must("start obedient; attach; tell leak exec; finish; wait $runner");
  EXPECT_THAT(box.read("said"), HasSubstr("preload=\n"));
  EXPECT_EQ(must("jq -c '[.status, .exit_code, (.processes[] | .origin, .ended)]' recording/run.json"),
            R"(["exited",0,"attach","exec","exec","exit"])"
            "\n");
  EXPECT_EQ(overview()["integrity"], "complete");
  EXPECT_THAT(folded("leaked"), HasSubstr(" 37037\n"));
}

TEST_F(AttachFigures, AnExecThatFailsSlowlyDoesNotEndTheRecording) {
  must(R"(echo 'int main() {}' | cc -static -x c - -o refused; chmod 644 refused
          cc -O1 -g $FIXTURES/hazards/exec_fails_slowly.c -o slow
          launch ./slow --password=hunter2; await runs slow; await is_asleep; attach; finish; wait $runner)");
  EXPECT_THAT(folded("calls"), HasSubstr(";leak_afterwards 200000\n"));
  EXPECT_EQ(overview()["integrity"], "complete");
  EXPECT_EQ(
      must("tinyprof-analyze export recording --to jsonl -o - | cat - recording/run.json | grep -c hunter2 || true"),
      "0\n");
}

TEST_F(AttachFigures, AFilterThatIsInstalledMeanwhileIsObeyed) {
  must("start obedient; attach; tell kill_sigprocmask large leak; finish; wait $runner");
  EXPECT_EQ(overview()["leaked_bytes"], planted_bytes + (64 << 20));
}

TEST_F(AttachFigures, WhereCodeCannotBeChangedTheRecordingSaysWhatItMisses) {
  must("start obedient; tell deny_writable_code; attach --trust-seccomp; tell saved; detach; finish");
  EXPECT_EQ(overview()["leaked_bytes"], 5003);
  EXPECT_THAT(box.read("runner.log"), Not(HasSubstr("not seen")));

  must("start obedient; tell deny_writable_code deny_open; attach --trust-seccomp; tell leak; detach; finish");
  EXPECT_EQ(overview()["integrity"], "incomplete");
  EXPECT_THAT(box.read("runner.log"), HasSubstr("saved before the attach"));
}

}  // namespace
}  // namespace tinyprof::test
