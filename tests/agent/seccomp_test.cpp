// Under a seccomp filter the program runs as it does natively, and the recording is exact or says that it is not.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "shared/syscalls/seccomp_filter.h"
#include "tests/agent/recording.h"

namespace tinyprof::test {
namespace {

using syscalls::FilterEvaluator;
using syscalls::FilterOutcome;
using testing::HasSubstr;

class Seccomp : public testing::Test {
 protected:
  Seccomp() {
    sandbox.must(R"(cd $FIXTURES/recording; cc -O1 -g -pthread confined.c -o $OLDPWD/confined
                    cc launcher.c -o $OLDPWD/launcher; cc -static launcher.c -o $OLDPWD/static_launcher)");
  }

  // False if the filter kills the command natively too. `leaks` is the number of its steps.
  bool survives_as_natively(const std::string& command, uint64_t leaks) {
    SCOPED_TRACE(command);
    const Outcome native = sandbox.run("ulimit -c 0; " + command);
    if (native.status != 0) return false;
    const Outcome recorded = sandbox.run("tinyprof-run --preload -q --force --timeout 60s -o r -- " + command);
    EXPECT_EQ(recorded.status, 0) << recorded.err;
    EXPECT_EQ(recorded.out, native.out);
    EXPECT_EQ(recorded.err, native.err);
    const nlohmann::json overview = Recording(sandbox, "r").overview();
    if (overview["reasons"].dump().find("seccomp") == std::string::npos) {
      EXPECT_EQ(Recording(sandbox, "r").in("step_leak", "calls"), leaks) << overview["reasons"];
    }
    return true;
  }

  // Each system call of the agent's is forbidden in turn.
  void try_each_call(const std::string& before, const std::string& after, uint64_t leaks) {
    std::set<long> numbers;
    for (const syscalls::SyscallShape& call : syscalls::agent_syscalls) numbers.insert(call.number);
    size_t tried = 0;
    for (const long number : numbers)
      tried += survives_as_natively(before + std::to_string(number).append(after), leaks) ? 1 : 0;
    EXPECT_GT(tried, numbers.size() / 2);
  }

  std::string reasons() { return Recording(sandbox, "r").overview()["reasons"].dump(); }

  Sandbox sandbox;
  const std::string standalone = " env LD_PRELOAD=$BUILD/lib/tinyprof/libtinyprof.so TINY_PROFILE_ALLOCATIONS_PATH=r ";
};

TEST_F(Seccomp, AFilterThatTheProgramInstallsNeverKillsItForTheAgent) {
  try_each_call("./confined hp ", "", 2);
  try_each_call("./confined tlfe ", "", 4);
}

TEST_F(Seccomp, NorDoesOneThatItInheritsFromARecordedParent) {
  try_each_call("./launcher --kill ", " ./confined hpf", 3);
}

TEST_F(Seccomp, NorDoesOneThatItInheritsFromAStaticParent) {
  try_each_call("./static_launcher --kill ", " ./confined hpf", 3);
  try_each_call("./static_launcher --early --kill ", " ./confined hpf", 3);
}

TEST_F(Seccomp, NorDoesOneThatTheRunnerInherits) {
  for (const long number : {SYS_munlock, SYS_getppid, SYS_tgkill, SYS_stat, SYS_socket, SYS_getresuid}) {
    EXPECT_EQ(sandbox.must("./launcher --kill " + std::to_string(number) +
                           " tinyprof-run --preload --force -o r -- ./confined htfe"),
              "ok\n");
    EXPECT_EQ(Recording(sandbox, "r").in("step_leak", "calls"), 4) << number;
  }
}

TEST_F(Seccomp, WhatTheAgentCanDoWithoutCostsNothing) {
  for (const long number : {SYS_getpid, SYS_futex, SYS_rt_sigprocmask, SYS_mremap}) {
    EXPECT_TRUE(survives_as_natively("./confined hp " + std::to_string(number), 2));
    EXPECT_EQ(reasons(), "[]") << number;
  }
}

TEST_F(Seccomp, EachLossNamesTheFilter) {
  const std::string mremap = std::to_string(SYS_mremap);
  const std::pair<std::string, const char*> losses[] = {
      {"./confined t " + mremap, "so some of its events or callers were not observed"},
      {"./confined f " + mremap, "a process was not recorded: a seccomp filter"},
      {"./confined e " + mremap, "confined was started under a seccomp filter"},
      {"./static_launcher --kill " + mremap + " ./confined h", "a seccomp filter was installed without libc"}};
  for (const auto& [command, cause] : losses) {
    EXPECT_TRUE(survives_as_natively(command, 1));
    EXPECT_THAT(reasons(), HasSubstr(cause));
  }
}

// The agent can neither make libc's code writable nor write to it through /proc.
TEST_F(Seccomp, AFilterIsAlsoSeenWhereLibcCannotBePatched) {
  sandbox.write("no_patches.c", R"(#include <errno.h>
    #include <sys/mman.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    #include "forbid.h"
    int main(int argc, char** argv) {
      struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mprotect, 0, 3),
                                    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 32), BPF_JUMP(BPF_JMP | BPF_JSET, PROT_EXEC, 0, 1),
                                    BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
      forbid(SYS_pwrite64, SECCOMP_RET_KILL_PROCESS);
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, rules});
      execv(argv[1], argv + 1);
    })");
  sandbox.must("cc -I$FIXTURES/recording no_patches.c -o no_patches");
  EXPECT_TRUE(survives_as_natively("./no_patches ./confined hp " + std::to_string(SYS_rt_sigprocmask), 2));
  EXPECT_THAT(reasons(), HasSubstr("forbids changes to libc's code"));
}

// Strict mode cannot be entered under a container's filter, natively either.
TEST_F(Seccomp, StrictModeLosesNothing) {
  const bool is_confined = sandbox.run("grep -q '^Seccomp:.0' /proc/self/status").status != 0;
  EXPECT_EQ(survives_as_natively("./confined tsh", 3), !is_confined);
}

TEST_F(Seccomp, WithoutTheRunnerNoChildIsStartedUnlessTheParentCouldStartOne) {
  const Outcome refused = sandbox.run("./launcher --kill " + std::to_string(SYS_clone) + standalone + "./confined h");
  EXPECT_EQ(refused.out, "ok\n");
  EXPECT_THAT(refused.err, HasSubstr("nothing is recorded: the program's seccomp filter"));

  const std::string filter = " --kill " + std::to_string(SYS_munlock) + standalone;
  for (const char* start : {"rm -rf r; ./launcher --early", "rm -rf r; TINYPROF_TRUST_SECCOMP=1 ./launcher"}) {
    EXPECT_EQ(sandbox.must(start + filter + "./confined h"), "ok\n");
    EXPECT_EQ(Recording(sandbox, "r").in("step_leak", "calls"), 1);
    sandbox.must("flock r true");  // Until the collector has gone.
  }
}

TEST(SeccompLimits, TheManualListsEachOfTheAgentsCalls) {
  const std::string page = Sandbox().must("cat $SOURCE/docs/limits.md");
  for (const syscalls::SyscallShape& call : syscalls::agent_syscalls)
    EXPECT_THAT(page, HasSubstr("`" + std::string(call.name) + "`"));
}

TEST(SeccompFilter, IsRunAsTheKernelRunsIt) {
  // Allows a call if (arguments[1] & 0xff) * 3 + number is over 100, and makes it fail otherwise.
  const sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_STMT(BPF_ST, 2),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xff),
      BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 3),
      BPF_STMT(BPF_LDX | BPF_MEM, 2),
      BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
      BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 100, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const auto outcome = [&](long number, uint64_t argument) {
    return FilterEvaluator(filter, {"", number, syscalls::dispensable, {syscalls::varies, argument}}).outcome();
  };
  EXPECT_EQ(outcome(11, 0x11e), FilterOutcome::allows);
  EXPECT_EQ(outcome(10, 0x11e), FilterOutcome::fails);
  EXPECT_EQ(outcome(11, syscalls::varies), FilterOutcome::fails);
}

TEST(SeccompFilter, ARuleOnAnArgumentThatVariesCountsAtItsWorst) {
  // Kills for closing descriptor 7.
  const sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[0])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 7, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  EXPECT_EQ(syscalls::calls_forbidden_by(filter), syscalls::set_of(syscalls::Syscall::close));
}

}  // namespace
}  // namespace tinyprof::test
