// Each refusal names its cause and leaves the program untouched.
#include <unistd.h>

#include "runner/ptrace/target.h"
#include "tests/attach/session.h"

namespace tinyprof::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class AttachRefusals : public AttachSession {
 protected:
  // The message, once `setup` has started a program that still answers afterwards.
  std::string refusal(const std::string& setup) {
    return must(setup + R"(
        maps() { cat /proc/$program/maps 2>&1 || true; }
        await is_asleep; maps >before
        $as tinyprof-run --attach $program --duration 1ms -o refused 2>&1 3>&- && exit 1
        test $? = 125; test ! -e refused; maps | diff before -; tell still; grep -q still said)");
  }
};

TEST_F(AttachRefusals, NoSuchProcess) {
  const Outcome outcome = box.run("tinyprof-run --attach 2147483647");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("pid 2147483647: there is no such process"));
  EXPECT_THAT(must("start obedient; tell futex; thread=$(ls /proc/$program/task | grep -vx $program)\n"
                   "! tinyprof-run --attach $thread 2>&1"),
              HasSubstr("it is a thread; attach to its process"));
}

TEST_F(AttachRefusals, FlagsThatMakeNoSense) {
  for (const auto& [flags, cause] : {std::pair{"--attach x", "not a whole number"},
                                     {"--attach 2147483647 -- true", "takes no command"},
                                     {"--attach 2147483647 --preload", "excludes --preload"},
                                     {"--attach 2147483647 --timeout 1s", "--duration ends the recording"},
                                     {"--attach 2147483647 --duration 0", "above 0"},
                                     {"--duration 1s -- true", "requires --attach"}}) {
    const Outcome outcome = box.run(std::string("tinyprof-run ") + flags);
    EXPECT_EQ(outcome.status, 125) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST_F(AttachRefusals, NoPermission) {
  const std::string without_capability = geteuid() == 0 ? "as='setpriv --bounding-set -sys_ptrace'" : "";
  EXPECT_THAT(refusal("start obedient; tell undumpable;" + without_capability),
              AllOf(HasSubstr("no permission"), HasSubstr("CAP_SYS_PTRACE"), HasSubstr("sudo")));
  using runner::attach::why_not_permitted;
  EXPECT_THAT(why_not_permitted({1, false, true, true}),
              AllOf(HasSubstr("Yama"), HasSubstr("kernel.yama.ptrace_scope=0")));
  EXPECT_THAT(why_not_permitted({3, true, true, true}), AllOf(HasSubstr("Yama"), HasSubstr("--preload")));
  EXPECT_THAT(why_not_permitted({1, false, false, false}), HasSubstr("another user"));
}

TEST_F(AttachRefusals, AlreadyTracedOrRecorded) {
  EXPECT_THAT(refusal("start strace -D -o /dev/null obedient"), HasSubstr("already traced by strace"));
  EXPECT_THAT(refusal("start obedient; attach"), HasSubstr("already being recorded"));
  EXPECT_THAT(refusal("start tinyprof-run --preload -o first -- traceable obedient; program=$(pgrep -P $program)"),
              HasSubstr("already being recorded"));
}

TEST_F(AttachRefusals, ProgramsThatCannotTakeTheAgent) {
  box.write("echo.c", R"(long read(), write();
                         int main() { char line[99] = "\n"; for (long n = 1; n > 0; n = read(0, line, 99L)) write(1, line, n); })");
  EXPECT_THAT(refusal("cc -w -static echo.c -o a; start ./a"), HasSubstr("statically linked"));
  EXPECT_THAT(refusal("cc -w -static-pie echo.c -o b; start ./b"), HasSubstr("statically linked"));
  EXPECT_THAT(refusal("musl-gcc -w echo.c -o c; start ./c"), HasSubstr("another libc"));
  EXPECT_THAT(refusal("cc -w -m32 echo.c -o d; start ./d"), HasSubstr("not a 64-bit"));
  EXPECT_THAT(refusal("cc -w -fsanitize=leak echo.c -o e; start ./e"), HasSubstr("sanitizer"));
}

TEST_F(AttachRefusals, AProgramWithNoDescriptorToSpare) {
  EXPECT_THAT(refusal("start obedient; tell no_descriptors"), HasSubstr("Too many open files"));
}

TEST_F(AttachRefusals, AnExistingRecordingIsKept) {
  EXPECT_THAT(
      must("start obedient; tinyprof-run -q -o old -- true; tinyprof-run --attach $program -o old 2>&1 && exit 1\n"
           "test $? = 125; test $(grep -c libtinyprof /proc/$program/maps) = 0"),
      HasSubstr("--force"));
}

TEST_F(AttachRefusals, ASeccompFilterThatCannotBeRead) {
  const std::string without_capability = geteuid() == 0 ? "as='setpriv --bounding-set -sys_admin,-sys_boot'" : "";
  EXPECT_THAT(refusal("start obedient; tell kill_memfd;" + without_capability), HasSubstr("might kill it"));
  EXPECT_THAT(refusal("start obedient; tell kill_reboot;" + without_capability), HasSubstr("--trust-seccomp"));
  must("start obedient; tell kill_reboot; visit 1 --trust-seccomp; finish");
}

// The kernel shows a filter only to the real root, and only if that has no filter itself, so nothing can stand in.
TEST_F(AttachRefusals, SeccompThatWouldKill) {
  if (box.run("grep -q '^Seccomp:.0' /proc/self/status && unshare --uts true").status != 0) {
    ASSERT_EQ(getenv("CI"), nullptr) << "CI must run as root, and under no seccomp filter";
    GTEST_SKIP() << "needs root, and no seccomp filter";
  }
  EXPECT_THAT(refusal("start obedient; tell kill_memfd"), HasSubstr("would kill it when the agent calls memfd_create"));
  must("start obedient; tell kill_reboot; visit 1; finish");
  EXPECT_THAT(refusal("start obedient; tell strict"), HasSubstr("seccomp"));
}

}  // namespace
}  // namespace tinyprof::test
