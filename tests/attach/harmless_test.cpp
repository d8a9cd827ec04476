// The program goes on as if nothing had happened.
#include "tests/attach/session.h"

namespace tinyprof::test {
namespace {

using AttachHarm = AttachSession;

TEST_F(AttachHarm, ABusyProgramSurvivesTwentyVisits) {
  EXPECT_EQ(must(R"(start nice busy $PROGRAMS/plugin.so; visit 20; rings_of $program; finish; cat said)"),
            "0\nready\nok\n");
  EXPECT_EQ(overview()["integrity"], "complete");
}

TEST_F(AttachHarm, ABorrowedThreadKeepsItsRegistersAndLosesNoSignal) {
  EXPECT_EQ(must(R"(start nice busy
                    (for i in $(seq 300); do kill -RTMIN $program; sleep 0.002; done) & sender=$!
                    visit 10; wait $sender; await grep -q '^ShdPnd:.0*$' /proc/$program/status
                    kill $program; finish; cat said)"),
            "ready\nok 300\n");
}

TEST_F(AttachHarm, NoBlockedCallReturns) {
  for (const std::string call : {"read", "recv_timeout", "epoll_wait", "epoll_pwait", "sigtimedwait", "sigsuspend",
                                 "nanosleep", "poll", "pselect", "sem_wait", "fiber"}) {
    EXPECT_EQ(must("start blocked " + call + R"(; await is_asleep; visit 1; await is_asleep
                    kill -USR1 $program; finish; tail -n1 said)"),
              "returns=0 dlerror=1 mask=1 stack=1\n")
        << call;
  }
}

TEST_F(AttachHarm, NothingIsLeftBehindAndNothingGrows) {
  EXPECT_EQ(must(R"(start obedient; tell thread; native=$(code_of_libc); ls /proc/$program/fd >descriptors
                    attach; tell futex thread; code_of_libc | grep -cx "$native" || true; detach
                    visit 1; cp /proc/$program/maps before; anonymous=$(status_of RssAnon)
                    for i in 1 2 3 4 5; do attach; tell thread; detach; done
                    diff before /proc/$program/maps; ls /proc/$program/fd | diff descriptors -
                    test $(status_of RssAnon) -le $((anonymous + 64))
                    code_of_libc | grep -cx "$native"; rings_of $program; status_of TracerPid; finish)"),
            "0\n1\n0\n0\n");
}

TEST_F(AttachHarm, SleepAndCatSurviveTwentyVisits) {
  EXPECT_EQ(must(R"(launch sleep 1000; await runs sleep; visit 20; await is_asleep; kill $program; finish || echo $?
                    launch cat; await runs cat; visit 20; tell hello; finish; cat said)"),
            "143\nhello\n");
}

// The visits go on for as long as it lives, so a sleep that each one started anew would never end.
TEST_F(AttachHarm, ASleepEndsOnTime) {
  must(R"(SECONDS=0; launch sleep 1.2; await runs sleep
          while is_alive $program && test $SECONDS -lt 100; do visit 1 2>/dev/null || true; done
          test $SECONDS -ge 1 -a $SECONDS -lt 100; finish)");
}

TEST_F(AttachHarm, PythonSurvivesTwentyVisits) {
  box.write("work.py", R"(import json, sys, threading
ending = threading.Event()
def work():
    data = [{"key": str(n) * n} for n in range(300)]
    while not ending.is_set():
        assert json.loads(json.dumps(data)) == data
    print("ok")
print("ready", flush=True)
threading.Thread(target=work).start()
sys.stdin.read()
ending.set()
)");
  EXPECT_EQ(must("start nice /usr/bin/python3 work.py; visit 20; finish; cat said"), "ready\nok\n");
  EXPECT_EQ(overview()["integrity"], "complete");
}

TEST_F(AttachHarm, RedisUnderLoadSurvivesTwentyVisits) {
  EXPECT_EQ(must(R"script(launch redis-server --port 0 --unixsocket socket --save ''
                    ask() { redis-cli -s socket "$@" 2>/dev/null; }
                    await ask ping >/dev/null
                    nice redis-benchmark -s socket -l -c 4 -r 1000 -t set,get -q >/dev/null 3>&- & load=$!
                    for i in $(seq 20); do visit 1; ask incr visits >/dev/null; done
                    attach; ask rpush list $(seq 100); detach
                    is_alive $load; kill $load; ask get visits; ask shutdown; finish)script"),
            "100\n20\n");
  EXPECT_EQ(overview()["integrity"], "complete");
  EXPECT_GT(overview()["calls"], 100);
}

TEST_F(AttachHarm, AfterAKilledRunnerTheProgramRunsOnAndCanBeAttachedAgain) {
  EXPECT_EQ(must(R"(start obedient; native=$(code_of_libc); attach; kill -KILL $runner; wait $runner || true
                    tell many; attach; tell leak; detach
                    code_of_libc | grep -cx "$native"; rings_of $program; finish)"),
            "1\n0\n");
  EXPECT_EQ(overview()["leaked_bytes"], 37037);
}

// strace kills the runner at one ptrace call after another, so in every state of the borrowed thread.
TEST_F(AttachHarm, ARunnerMayBeKilledInTheMiddleOfACall) {
  EXPECT_EQ(must(R"(for count in 7 9 10 11 13 14 15 16 17 18 19 20 24 30 45 70; do
                      start busy
                      strace -f -o /dev/null -e trace=ptrace -e inject=ptrace:signal=KILL:when=$count \
                        tinyprof-run --attach $program --force -o recording 3>&- && exit 1
                      kill $program; finish; tail -n1 said
                    done 2>/dev/null | uniq -c | xargs)"),
            "16 ok 0\n");
}

TEST_F(AttachHarm, TheAttachWaitsForAThreadInTheLoaderInMallocOrInCodeToBePatched) {
  for (const std::string place : {"loader", "malloc", "patch"}) {
    EXPECT_EQ(must("start obedient; native=$(code_of_libc); tell hold_" + place + R"(; await grep -q holding said
                    : >runner.log; tinyprof-run --attach $program --force -o recording 2>runner.log 3>&- & runner=$!
                    sleep 0.4; code_of_libc | grep -cx "$native"
                    kill -USR2 $program; await has_attached; tell leak; detach; finish)"),
              "1\n")
        << place;
  }
}

TEST_F(AttachHarm, AStoppedProgramStaysStopped) {
  EXPECT_EQ(must(R"(start obedient; await is_asleep; kill -STOP $program
                    is_stopped() { test $(status_of State) = T; }
                    await is_stopped; visit 2; await is_stopped; kill -CONT $program; tell leak; finish; cat said)"),
            "ready\nleak\n");
}

TEST_F(AttachHarm, AProgramWithoutAMainThreadOrAlwaysInLibcCanBeAttached) {
  must("start obedient; tell end_main; attach; tell leak; detach; finish");
  EXPECT_EQ(overview()["leaked_bytes"], 37037);
  must("start nice obedient; tell memset; visit 1; is_alive $program");
}

TEST_F(AttachHarm, AProgramThatOutlivedItsPreloadedRecordingCanBeAttached) {
  must(R"(start tinyprof-run --preload -o first -- traceable obedient
          first=$program; program=$(pgrep -P $first); kill -KILL $first; wait $first || true
          attach; tell leak; detach; tell leak; is_alive $program; kill $program)");
  EXPECT_EQ(overview()["leaked_bytes"], 37037);
}

}  // namespace
}  // namespace tinyprof::test
