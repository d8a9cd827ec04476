// An attach to several processes, to their descendants and to the programs that they start.
#include "tests/attach/session.h"

namespace tinyprof::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

class AttachTree : public AttachSession {
 protected:
  std::string session(const std::string& script) {
    return must(R"sh(
        # worker NAME: in the background, an `obedient` that reads the FIFO NAME and answers in NAME.said.
        worker() { traceable obedient <>$1 >$1.said & echo $! >$1.pid; }
        export -f worker
        mkfifo a b
        is_ready() { grep -qs ready $1.said && test -s $1.pid; }
        order() { echo $2 >$1; await grep -q $2 $1.said; }
        images() { jq -r ".processes[] | [$1] | join(\" \")" recording/run.json; }
        name='(.argv[0] | split("/")[-1])'
        # A shell that runs each line of its input, and then says so.
        shell() { start "$@" bash -c 'echo ready; while read -r line; do eval "$line"; echo done; done'; }
        )sh" + script);
  }
};

TEST_F(AttachTree, DescendantsAreRecordedBelowTheirParentsAndOutliveThem) {
  EXPECT_EQ(
      session(R"sh(shell; tell 'worker a' "traceable bash -c 'worker b; wait' &"; await is_ready a; await is_ready b
      attach; order a leak; finish; order b leak
      tinyprof-run --control recording mark later; order b saved
      tinyprof-run --control recording scan 2>&1 | grep -c 'obedient.*: lost'
      tinyprof-run -q --control recording stop; wait $runner
      for pid in $(cat a.pid b.pid); do rings_of $pid; kill $pid; done
      images "$name, .image, .parent_image, .origin, .ended"
      jq '.processes | .[3].parent_pid == .[2].pid' recording/run.json)sh"),
      "2\n0\n0\nbash 1 0 attach exit\nobedient 2 1 attach detach\nbash 3 1 attach detach\n"
      "obedient 4 3 attach detach\ntrue\n");
  EXPECT_EQ(overview()["integrity"], "complete");
  EXPECT_THAT(folded("leaked"), ContainsRegex("leak_planted[^ ]* (74074\n|37037\n.*leak_planted[^ ]* 37037\n)"));
  EXPECT_EQ(overview("--since later --process obedient")["leaked_bytes"], 5003);
}

TEST_F(AttachTree, SeveralPidsGoIntoOneRecordingAndNoChildrenLeavesTheRestOut) {
  EXPECT_EQ(session(R"sh(worker a; start obedient; tell fork; await is_ready a
      attach --attach $(cat a.pid) --attach $program --no-children; rings_of $(pgrep -P $program)
      tell leak; order a saved; finish; echo exit >a; wait $runner
      images '.parent_image, .leaked_bytes'; jq -r .status recording/run.json)sh"),
            "0\n0 37037\n0 5003\nexited\n");
  EXPECT_EQ(overview()["integrity"], "complete");
}

TEST_F(AttachTree, ANamedProcessThatRefusesLeavesNothingHooked) {
  EXPECT_EQ(session(R"sh(worker a; start obedient; native=$(code_of_libc); tell fork; await is_ready a
      order a no_descriptors
      tinyprof-run --attach $program --attach $(cat a.pid) -o recording 2>error 3>&- || echo $?
      test ! -e recording; code_of_libc | grep -cx "$native"; rings_of $program; rings_of $(pgrep -P $program); finish)sh"),
            "125\n1\n0\n0\n");
  EXPECT_THAT(box.read("error"), HasSubstr("Too many open files"));
}

TEST_F(AttachTree, DescendantsThatRefuseAreListedAndTheirChildrenAreRecorded) {
  box.write("static.c", R"(int fork(), execlp(), pause();
      int main() { if (!fork()) return 0; if (!fork()) execlp("bash", "bash", "-c", "exec traceable obedient <>a >a.said", 0L); pause(); })");
  EXPECT_EQ(
      session(R"sh(cc -w -static static.c -o static; shell; tell 'traceable ./static &'; await grep -qs ready a.said
      static=$(pgrep -P $program); await pgrep -r Z -P $static >/dev/null
      attach; order a leak; detach; echo exit >a; kill $static; finish
      images "$name, .parent_image, .leaked_bytes, .blind_spots[]?.code" | tail -n +2)sh"),
      "static 1 0 not_attached\nstatic 2 0 not_attached\nobedient 2 37037\n");
  for (const char* file : {"runner.log", "recording/run.json"})
    EXPECT_THAT(box.read(file), AllOf(HasSubstr("it is statically linked"), HasSubstr("it has ended")));
  EXPECT_EQ(overview()["integrity"], "incomplete");
}

TEST_F(AttachTree, APoolMayBeOnlyInADescendantAndThatInOtherNamespaces) {
  box.write("pool.c", R"(long read(), write(); char nodes[999], *next = nodes;
      void* take_node(long size) { return (next += size) - size; } void give_node(char* node) { *node = 0; }
      int main() { for (char byte; write(1, "\n", 1) == 1 && read(0, &byte, 1) == 1;) take_node(24); })");
  EXPECT_EQ(session(R"sh(cc -w -g pool.c -o pool
      start unshare --map-root-user --mount --net --pid --fork --kill-child traceable ./pool
      tinyprof-run --attach $program --pool alloc=take_nod,size=1,free=give_node 2>error 3>&- && exit 1
      attach --pool alloc=take_node,size=1,free=give_node; tell '' ''; detach; finish
      images "$name, .parent_image, (.parent_pid == $program)")sh"),
            "unshare 0 false\npool 1 true\n");
  EXPECT_THAT(folded("leaked", "--pool take_node"), ContainsRegex("main[^ ]* 48\n"));
  EXPECT_THAT(box.read("error"), HasSubstr("the nearest is `take_node`"));
}

TEST_F(AttachTree, TheRunnersOwnShellAndPipelineAreLeftOut) {
  EXPECT_EQ(session(R"sh(shell; tell 'worker a'; await is_ready a
      mkfifo go; echo "(: <go; exec tinyprof-run --attach $program --duration 1ms -o recording) 2>&1 | cat >log; :" >script
      echo 'bash script' >&3; has_cat() { pgrep -x cat -P "$(pgrep -f -P $program script)" >/dev/null 2>&1; }; await has_cat
      : >go; await has_lines 3; echo exit >a; finish; images "$name")sh"),
            "bash\nobedient\n");
  EXPECT_THAT(box.read("log"), ContainsRegex("left out.*: bash \\(pid [0-9]+\\), cat "));
  EXPECT_EQ(overview()["integrity"], "complete");
}

TEST_F(AttachTree, ChildrenThatAreForkedDuringTheAttachAreRecordedOnce) {
  EXPECT_EQ(session(R"sh(start forking; attach; finish; wait $runner
      images .pid | sort -u | wc -l; images .leaked_bytes | uniq -c | xargs; images .parent_image | grep -cx 0)sh"),
            "35\n35 1001\n1\n");
  EXPECT_EQ(overview()["integrity"], "complete");
}

TEST_F(AttachTree, AProgramThatIsStartedIsRecordedAndThenRunsOnWithoutTheRunner) {
  for (const std::string end : {"detach; test $(rings_of $(cat a.pid)) = 0", "kill -KILL $runner; ! wait $runner"}) {
    EXPECT_EQ(session(R"sh(shell; attach; tell 'worker a'; await is_ready a; order a leak
        tinyprof-run --control recording mark written; )sh" +
                      end + R"sh(
        order a many; tell 'env >environment 2>errors'; order a exec & await grep -q preload a.said; kill $!
        tail -n 1 a.said; echo >a; finish; grep -c 'LD_PRELOAD\|TINYPROF_S' environment | cat - errors || true; rm a b a.*)sh"),
              "preload=\n0\n");
    EXPECT_THAT(folded("leaked"), ContainsRegex("leak_planted[^ ]* 37037\n"));
  }
}

TEST_F(AttachTree, AProgramThatCannotLoadTheAgentIsDeclaredAndUndisturbed) {
  for (const std::string hide :
       {"mount -t tmpfs none $BUILD/lib", "mount --bind empty $BUILD/lib/tinyprof/libtinyprof.so"}) {
    EXPECT_EQ(session(": >empty; shell unshare --map-root-user --mount; tell \"" + hide + R"sh("
        attach; tell 'env >environment 2>errors'; detach; finish
        grep -c 'LD_PRELOAD\|TINYPROF_S' environment | cat - errors || true; images '.blind_spots[]?.code' | xargs; rm a b)sh"),
              "0\nagent_unreachable\n");
  }
}

// Each request takes at least one block. A worker that was idle is asked directly, by stopping the others.
TEST_F(AttachTree, NginxUnderLoadFailsNoRequestAndAllItsWorkersAreRecordedOverAReload) {
  EXPECT_EQ(must(R"sh(cp $FIXTURES/attach/nginx.conf .
      # Yama lets the owner of a user namespace attach to all that runs in it.
      launch $(test $UID = 0 || echo unshare --map-current-user) /usr/sbin/nginx -e stderr -p $PWD -c nginx.conf
      trap 'kill -KILL $(pgrep -P $program) $(jobs -p) 2>/dev/null || true' EXIT
      workers() { pgrep -P $program -f 'worker process$'; }
      has_eight() { test $(pgrep -c -P $program) = 8 -a $(workers | grep -cvxFf old) = 8; }
      : >old; await has_eight
      /usr/bin/python3 $FIXTURES/attach/http_load.py socket >served 3>&- & load=$!
      await test -s served; attach; before=$(wc -l <served)
      has_served() { tail -n +$((before + 3)) served | grep -x $1 >/dev/null || ! is_alive $load; }
      each_serves() {
        for worker in $(workers); do
          kill -STOP $(workers); kill -CONT $worker
          for try in $(seq 10); do has_served $worker || sleep 0.002; done
          kill -CONT $(workers); has_served $worker || return 1
        done
      }
      await each_serves; workers >old; kill -HUP $program; await has_eight; await each_serves
      tail -n +$((before + 3)) served >recorded; detach
      touch stop; wait $load; for pid in $program $(workers); do rings_of $pid; done | sort -u
      kill -QUIT $program; finish; sort recorded | uniq -c | while read -r requests pid; do
        jq -r ".processes[] | select(.pid == $pid and .parent_image == 1 and .calls >= $requests) | .origin" recording/run.json
      done | sort | uniq -c | xargs)sh"),
            "0\n8 attach 8 fork\n");
  EXPECT_EQ(overview()["integrity"], "complete");
  EXPECT_EQ(overview()["processes"], 17);
  EXPECT_EQ(must("jq -c .processes[1].argv recording/run.json"), "[\"nginx: worker process\"]\n");
}

}  // namespace
}  // namespace tinyprof::test
